# SPDX-License-Identifier: BSD-2-Clause
"""Reads what a set of <dat2/...> headers declares, through the C preprocessor."""

import os
import re
import shlex
import subprocess
from typing import Optional

# libdapl-dev's headers compile only in this order.
INCLUDES = """#include <netinet/in.h>
#include <dat2/udat.h>
#include <dat2/dat_registry.h>
#include <dat2/dat_ib_extensions.h>
"""


def preprocess(directory: str, source: str, *flags: str) -> str:
    command = [*shlex.split(os.environ["CC"]), "-E", "-I", directory, *flags, "-"]
    return subprocess.run(command, input=INCLUDES + source, stdout=subprocess.PIPE, text=True,
                          check=True).stdout


class Headers:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        # The parameters of each macro, or None if it is not like a function.
        self.macros: dict[str, Optional[list[str]]] = {}
        self.text = ""
        inside = False
        for line in preprocess(directory, "", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                inside = os.path.basename(os.path.dirname(marker[1])) == "dat2"
                if inside and not marker[1].startswith(directory):
                    raise RuntimeError(f"{marker[1]} is not under {directory}")
            elif inside and (macro := re.match(r"#define (\w+)(?:\((.*?)\))?", line)):
                self.macros[macro[1]] = macro[2].split(",") if macro[2] else None
            elif inside and not line.startswith("#"):
                self.text += " " + line

    def declarations(self) -> list[str]:
        """Each top-level declaration; of an inline function, only the prototype."""
        found, current, depth = [], "", 0
        for char in re.sub(r"\s+", " ", self.text):
            current += char
            depth += (char == "{") - (char == "}")
            if depth == 0 and char == "}" and current.split()[0] == "static":
                found.append(current[:current.index("{")].strip() + ";")
                current = ""
            elif depth == 0 and char == ";":
                found.append(current.strip())
                current = ""
        return found

    def expand(self, uses: list[str]) -> list[str]:
        output = preprocess(self.directory, "".join(f"@ {use}\n" for use in uses), "-P")
        return [" ".join(text.split()) for text in output.split("@")[1:]]
