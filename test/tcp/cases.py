# SPDX-License-Identifier: BSD-2-Clause
"""Registers test cases, runs them and reports in TAP. Arguments are shell patterns for names."""

import os
import shutil
import signal
import sys
import traceback
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from typing import Callable, NoReturn, TypeVar

# Seconds for something that must happen, and for something that must not.
MAX_WAIT = float(os.environ.get("MAX_WAIT", 15))
MOMENT = 0.05

Body = TypeVar("Body", bound=Callable[..., None])

cleanup = ExitStack()  # unwound after each case
_cases: list[tuple[str, Callable[[], None]]] = []


class Skip(Exception):
    """The case cannot run here."""


def add(name: str, body: Callable[..., None], *arguments: object) -> None:
    _cases.append((name, partial(body, *arguments)))


def case(name: str) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        add(name, body)
        return body
    return register


def same(seen: object, expected: object) -> None:
    if seen == expected:
        return
    if isinstance(seen, bytes) and isinstance(expected, bytes):
        at = len(os.path.commonprefix([seen, expected]))
        raise AssertionError(f"from byte {at} of {len(seen)}: {seen[at:at + 24].hex()}, "
                             f"expected {expected[at:at + 24].hex()} of {len(expected)}")
    raise AssertionError(f"{seen!r}, expected {expected!r}")


def holds(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def need_tools(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise Skip(f"{tool} is not installed")


def need_namespace() -> None:
    if not os.environ.get("OWN_NETWORK"):
        raise Skip("no network namespace can be had")


def _overdue(*_: object) -> NoReturn:
    signal.alarm(int(MAX_WAIT))  # bounds the clean-up too
    raise TimeoutError("the case took too long")


def _passes(title: str, body: Callable[[], None]) -> bool:
    signal.alarm(int(6 * MAX_WAIT))
    try:
        with cleanup:
            body()
    except Skip as why:
        print(f"ok {title} # SKIP {why}")
    except Exception:
        print(f"not ok {title}", *traceback.format_exc().splitlines(), sep="\n# ")
        return False
    else:
        print(f"ok {title}")
    finally:
        signal.alarm(0)
        sys.stdout.flush()
    return True


def main() -> NoReturn:
    signal.signal(signal.SIGALRM, _overdue)
    chosen = [(name, body) for name, body in _cases
              if any(fnmatchcase(name, pattern) for pattern in sys.argv[1:] or "*")]
    if not chosen:
        sys.exit("no case matches")
    print(f"1..{len(chosen)}")
    results = [_passes(f"{number} - {name}", body) for number, (name, body) in enumerate(chosen, 1)]
    sys.exit(not all(results))
