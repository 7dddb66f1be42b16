# SPDX-License-Identifier: BSD-2-Clause
"""abi.py REFERENCE SUBJECT: writes a C++ program that prints what SUBJECT's headers make of every
name that REFERENCE's declare. Types are printed as mangled names, which spell out a prototype."""

import re
import sys
from typing import Iterator

from headers import INCLUDES, Headers

PROLOGUE = r"""
#include <cstddef>
#include <cstdio>
#include <type_traits>
#include <typeinfo>

template <typename T> void constant(const char *name, T value)
{
	printf("constant %s: %s ", name, std::is_signed<T>::value ? "signed" : "other");
	for (size_t i = 0; i < sizeof(value); i++)
		printf("%02x", ((unsigned char *)&value)[i]);
	puts("");
}
void constant(const char *name, const char *value) { printf("string %s: %s\n", name, value); }
#define TYPE(t) printf("type %s: %s %zu %zu\n", #t, typeid(t *).name(), sizeof(t), alignof(t));
#define FUNCTION(f) printf("function %s: %s\n", #f, typeid(f).name());
#define ENUMERATOR(e) printf("enumerator %s: %s %lld\n", #e, typeid(e).name(), (long long)e);
#define MEMBER(t, m) printf("member %s.%s: %zu %zu %s\n", #t, #m, offsetof(t, m), \
	sizeof(((t *)0)->m), std::is_union<decltype(((t *)0)->m)>::value ? "union" : \
	typeid(&((t *)0)->m).name());
"""

# Errors in libdapl-dev's macros, and the text that ours have instead.
CORRECTED = {
    "DAT_IA_FIELD_IA_MAX_DTO_PER_OP":
        {"DAT_IA_FIELD_IA_MAX_DTO_PER_EP_IN": "0x000000200UL"},
    "dat_ib_start_counter": {"DAT_COUNTER_TYPE": "DAT_IA_COUNTER_TYPE"},
    "dat_ib_stop_counter": {"DAT_COUNTER_TYPE": "DAT_IA_COUNTER_TYPE"},
    "dat_ib_collective_set_clock":
        {"DAT_IB_COLLECTIVE_READ_CLOCK_OP": "DAT_IB_COLLECTIVE_SET_CLOCK_OP", "user_contex": "a2"},
    "dat_ib_collective_gatherv": {"recvbuf": "a3"},
    "dat_ib_collective_alltoallv": {"senddispls": "a3"},
}
# These are only required to exist: one is malformed there, and one is the C library's.
UNCOMPARED = {"DAT_IA_HA_RELATED", "UINT64_C"}
COMPUTED = {"DAT_GET_TYPE", "DAT_GET_SUBTYPE", "DAT_IS_WARNING"}


def members(body: str) -> Iterator[str]:
    for inner, outer, plain in re.findall(r" ?union ?\{(.*?)\} ?(\w*) ?;|([^;]+);", body.strip()):
        if plain:
            yield re.findall(r"(\w+) ?(?:\[\w+\])*$", plain.strip())[0]
        else:
            yield from (f"{outer}.{name}".lstrip(".") for name in members(inner))


def describe(declaration: str) -> Iterator[str]:
    if tagged := re.search(r"(enum|struct|union) (\w+) ?\{(.*)\}", declaration):
        kind, tag, body = tagged.groups()
        yield f"TYPE({kind} {tag})"
        if kind == "enum":
            yield from (f"ENUMERATOR({name})" for name in re.findall(r"(?:^|,) ?(\w+)", body))
        else:
            yield from (f"MEMBER({kind} {tag}, {name})" for name in members(body))
    if declaration.startswith("typedef"):
        yield "TYPE(%s)" % "".join(re.findall(r"\( ?\* ?(\w+) ?\)|(\w+) ?;$", declaration)[0])
    elif not tagged:
        yield "FUNCTION(%s)" % re.findall(r"(\w+) ?\(", declaration)[0]


def describe_macros(reference: Headers, subject: Headers, enumerators: set[str]) -> Iterator[str]:
    uses = [f"{name}({','.join(f'a{i}' for i in range(len(parameters)))})" if parameters else name
            for name, parameters in reference.macros.items()]
    for name, model, text in zip(reference.macros, reference.expand(uses), subject.expand(uses)):
        if name not in subject.macros and name != "UINT64_C":
            yield f'puts("missing {name}");'
        elif name in UNCOMPARED:
            continue
        elif name in COMPUTED:
            yield f'constant("{name}", {name}(-1));'
        elif not reference.macros[name] and (model in enumerators or
                                             not re.fullmatch(r"([A-Za-z_]\w*)?", model)):
            yield f'constant("{name}", {name});'
        else:
            # The casts and arguments, in order. Casting an operation to its own type adds nothing.
            words = [CORRECTED.get(name, {}).get(word, word) if subject is reference else word
                     for word in re.findall(r"\w+|(?<=\w )\*+", text)
                     if word not in ("const", "DAT_IB_OP")]
            yield 'puts("macro %s: %s");' % (name, " ".join(words))


def main(reference_directory: str, subject_directory: str) -> None:
    reference = Headers(reference_directory)
    subject = reference if subject_directory == reference_directory else Headers(subject_directory)
    lines = [line for declaration in reference.declarations() for line in describe(declaration)]
    enumerators = set(re.findall(r"ENUMERATOR\((\w+)", " ".join(lines)))
    lines += describe_macros(reference, subject, enumerators)
    print(INCLUDES + PROLOGUE, "int main()", "{", *lines, "}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
