# SPDX-License-Identifier: BSD-2-Clause
"""macros.py DIRECTORY: writes a C function that uses every call macro."""

import sys

from headers import INCLUDES, Headers

STRUCTURES = {"cookie", "agent", "region", "args"}
# These take a DAT_CONTEXT by value, where others take a pointer to one.
TAKE_CONTEXT = {"DAT_SET_CONSUMER_CONTEXT", "dat_ib_ud_cm_free"}


def argument(macro: str, parameter: str) -> str:
    if parameter == "context" and macro in TAKE_CONTEXT:
        return "cookie"
    return parameter if parameter in STRUCTURES else "0"


def main(directory: str) -> None:
    print(INCLUDES)
    print("void use(DAT_CONTEXT cookie, DAT_OS_WAIT_PROXY_AGENT agent,",
          "DAT_REGION_DESCRIPTION region, va_list args) {")
    for name, parameters in Headers(directory).macros.items():
        if parameters:
            print(f"(void){name}({', '.join(argument(name, p) for p in parameters)});")
    print("}")


if __name__ == "__main__":
    main(*sys.argv[1:])
