# SPDX-License-Identifier: BSD-2-Clause
"""dispatch.py DIRECTORY: writes a TAP program that tries every call with a slot in the provider
table. Only that slot is filled, and every argument has its own bytes, so no mix-up can pass."""

import re
import sys

from headers import INCLUDES, Headers

PROLOGUE = r"""
#include <string.h>

#define MARK 0x5a5a
#define INVALID(subtype) (DAT_CLASS_ERROR | DAT_INVALID_HANDLE | DAT_INVALID_HANDLE##subtype)
#define CHECK(x) ((x) ? 0 : (failed = 1, printf("# line %d: %s\n", __LINE__, #x)))

static DAT_PROVIDER table, *object = &table, *zeroed;
static DAT_IA_HANDLE number;
static int failed;

static DAT_RETURN open_ia(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	*ia = &object;
	return DAT_SUCCESS;
}

static DAT_RETURN close_ia(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	return DAT_SUCCESS;
}

static int start(void)
{
	DAT_PROVIDER_INFO info = { "dispatch", 2, 0, DAT_FALSE };
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	table.ia_open_func = open_ia;
	table.ia_close_func = close_ia;
	return dat_registry_add_provider(&table, &info) || dat_ia_open(info.ia_name, 1, &evd, &number);
}
"""

SUBTYPES = {"handle": "1", "evd": "_EVD_CR", "recv_evd": "_EVD_RECV", "request_evd": "_EVD_REQUEST",
            "connect_evd": "_EVD_CONN", "connected_ep": "_EP"}


def subtype(name: str, position: int) -> str:
    if (name, position) == ("evd", 0):
        return "_EVD_REQUEST"
    return SUBTYPES.get(name, "_" + name.upper())


def write_test(call: str, declared: str) -> None:
    types, names = zip(*re.findall(r" ?([^,]*?) ?(\w+)(?:,|$)", declared))
    rest = range(1, len(names))
    is_ia, is_any = names[0] == "ia", names[0] == "handle"
    good = "number" if is_ia or is_any else "&object"
    bad = ["NULL", "(void *)4000"] + (["&object"] if is_ia else ["&zeroed"])
    bad += [] if is_ia or is_any else ["number"]

    def check(first: str, result: str, replaced: int = 0) -> None:
        arguments = [first] + ["number" if i == replaced else f"{call}_{i}" for i in rest]
        print(f"CHECK(dat_{call}({', '.join(arguments)}) == {result});")

    print(*(f"static {types[i]} {call}_{i};" for i in rest))
    same = "".join(f" && !memcmp(&{names[i]}, &{call}_{i}, sizeof({names[i]}))" for i in rest)
    print(f"static DAT_RETURN {call}({declared})")
    print(f"{{ return {names[0]} == &object{same} ? MARK : 0; }}")

    print(f"static void test_{call}(void) {{")
    print(*(f"memset(&{call}_{i}, {i}, sizeof({call}_{i}));" for i in rest))
    check(good, "(DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED)")
    print(f"table.{call}_func = {call};")
    for first in [good] + ["&object"] * is_any:
        check(first, "MARK")
    for first in bad:
        check(first, f"INVALID({subtype(names[0], 0)})")
    for i in rest:
        if types[i].endswith("_HANDLE"):
            check(good, f"INVALID({subtype(names[i], i)})", i)
    print(f"table.{call}_func = NULL; }}")


def main(directory: str) -> None:
    text = "\n".join(Headers(directory).declarations())
    slots = set(re.findall(r"(\w+)_func;", text)) - {"ia_close", "proxy_agent"}
    calls = [call for call in re.findall(r"^DAT_RETURN dat_(\w+)\((.*)\);", text, re.M)
             if call[0] in slots]
    print(INCLUDES + PROLOGUE)
    for call in calls:
        write_test(*call)
    # All slots but those of open, close, the relationship and the extensions.
    print(f'int main(void) {{ puts("1..{len(slots) - 3}"); if (start()) return 1;')
    for name, _ in calls:
        print(f'failed = 0; test_{name}(); printf("%sok - dat_{name}\\n", failed ? "not " : "");')
    print("return 0; }")


if __name__ == "__main__":
    main(*sys.argv[1:])
