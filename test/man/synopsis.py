# SPDX-License-Identifier: BSD-2-Clause
"""synopsis.py TOP: compiles the prototypes in TOP/man/*.3 against the headers that they name."""

import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A macro has no type, so it is called with arguments of the types given.
CHECK = """
#line 1 "{page}"
#ifdef {name}
{result} call_{name}({parameters}) {{ return {name}({arguments}); }}
#else
_Static_assert(__builtin_types_compatible_p(__typeof__({name}), {result}({parameters})), "{name}");
#endif
"""


def section(page: Path, title: str) -> list[list[str]]:
    """The lines of one section, each as a macro and its arguments."""
    text = page.read_text().partition(f"\n.Sh {title}\n")[2].partition("\n.Sh ")[0]
    return [[word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)]
            for line in text.splitlines() if line.startswith(".")]


def prototypes(synopsis: list[list[str]]) -> Iterator[tuple[str, str, list[str]]]:
    result, call = "", []
    for macro, *words in synopsis:
        if macro == ".Ft":
            result, call = " ".join(words), []
        elif macro in (".Fn", ".Fo", ".Fa"):
            call += words
        if macro in (".Fn", ".Fc"):
            yield result, call[0], call[1:]


def casts(top: Path) -> dict[str, set[str]]:
    """For each macro, the parameters that it casts, written as declarations."""
    text = "".join(header.read_text() for header in top.glob("*/include/*/*.h"))
    macros = re.findall(r"#define (\w+)\((.*)", text.replace("\\\n", ""))
    return {name: {f"{kind} {parameter}".replace("* ", "*")
                   for kind, parameter in re.findall(r"\(([\w *]+)\)\((\w+)\)", body)}
            for name, body in macros}


def checks(page: Path, synopsis: list[list[str]], cast: dict[str, set[str]]) -> Iterator[str]:
    undeclared = {line[1] for line in section(page, "NAME") if line[0] == ".Nm"}
    for result, name, parameters in prototypes(synopsis):
        undeclared.discard(name)
        for parameter in cast.get(name, set()).difference(parameters):
            yield f"#error {page.name}: {name} takes {parameter}\n"
        arguments = [re.sub(r".*[ *]", "", p) for p in parameters if p != "void"]
        yield CHECK.format(page=page.name, result=result, name=name,
                           parameters=", ".join(parameters), arguments=", ".join(arguments))
    for name in undeclared:
        yield f"#error {page.name} has no prototype for {name}\n"


def main(top: Path) -> int:
    sources: dict[str, list[str]] = defaultdict(list)
    cast = casts(top)
    for page in sorted(top.glob("man/*.3")):
        synopsis = section(page, "SYNOPSIS")
        includes = "".join(f"#include <{line[1]}>\n" for line in synopsis if line[0] == ".In")
        sources[includes] += checks(page, synopsis, cast)

    command = [*shlex.split(os.environ["CC"]), "-fsyntax-only", "-Wall", "-Wconversion", "-Werror",
               *(f"-I{directory}" for directory in top.glob("*/include")), "-xc", "-"]
    statuses = [subprocess.run(command, input=includes + "".join(body), text=True).returncode
                for includes, body in sources.items()]
    return int(not statuses or any(statuses))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
