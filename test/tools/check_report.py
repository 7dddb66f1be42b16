# SPDX-License-Identifier: BSD-2-Clause
"""Checks datperf's JSON on standard input: it holds what was asked, and its figures agree.

usage: check_report.py OPS SIZES TESTS ITERATIONS|any [KEY=JSON...]
"""

import json
import math
import sys
from typing import Any


def check_result(result: dict[str, Any], tests: list[str], iterations: str) -> None:
    assert set(result) == {"op", "size", *tests}, result
    for test in tests:
        assert all(0 < value < math.inf for value in result[test].values()), result
        assert iterations in ("any", str(result[test]["iterations"])), result
    if "latency" in tests:
        latency = result["latency"]
        assert latency["median_us"] <= latency["p99_us"], result
        # Half of the times are at least the median, and none is negative.
        assert latency["mean_us"] >= 0.499 * latency["median_us"], result
        # Among so few, the 99th percentile is the longest time.
        if latency["iterations"] < 100:
            assert latency["mean_us"] <= 1.002 * latency["p99_us"], result
    if "stream" in tests:
        stream = result["stream"]
        assert math.isclose(stream["bytes_per_s"], stream["messages_per_s"] * result["size"],
                            rel_tol=1e-4), result


def main(ops: str, sizes: str, tests: str, iterations: str, *settings: str) -> None:
    report = json.loads(sys.stdin.buffer.read().decode("utf-8"))
    found = [(result["op"], result["size"]) for result in report["results"]]
    assert found == [(op, int(size)) for op in ops.split(",") for size in sizes.split(",")], found
    for result in report["results"]:
        check_result(result, tests.split(","), iterations)
    assert report["clock_resolution_ns"] > 0 and report["clock_cost_ns"] > 0, report
    expected = {"skipped": "[]", **dict(setting.split("=", 1) for setting in settings)}
    for key, value in expected.items():
        assert report[key] == json.loads(value), (key, report[key])


if __name__ == "__main__":
    main(*sys.argv[1:])
