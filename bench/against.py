# SPDX-License-Identifier: BSD-2-Clause
"""Decides, within a time limit, whether each row is more than 3% slower than in another build."""

import math
import time
from statistics import NormalDist, median
from typing import NamedTuple, Optional

from measure import Distance, Result
from report import Verdict

TOLERANCE = 1.03
CONFIDENCE = 0.95
# A row that stops early has been looked at many times, so it needs stronger evidence.
STOP_CONFIDENCE = 0.99
STOP_PAIRS = {Verdict.HOLDS: 12, Verdict.MISSED: 30}
# The fewest pairs whose median has an interval at CONFIDENCE.
MIN_PAIRS = 6


class Interval(NamedTuple):
    low: float
    high: float


def median_interval(values: list[float], confidence: float) -> Interval:
    """From order statistics (the sign test), so it assumes no distribution."""
    count = len(values)
    margin = NormalDist().inv_cdf((1 + confidence) / 2) * math.sqrt(count) / 2
    rank = math.floor((count + 1) / 2 - margin)
    if rank < 1:
        return Interval(0, math.inf)
    ordered = sorted(values)
    return Interval(ordered[rank - 1], ordered[-rank])


class Comparison:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.seconds = 0.0
        self.finished = False

    @property
    def failure(self) -> Optional[str]:
        for series in (self.result.ours, *self.result.others):
            if series.failure:
                return f"{series.contender.label}: no figure: {series.failure}"
        return None

    def time_ratios(self) -> dict[Distance, list[float]]:
        """This build's time over the other's, whatever the row's unit."""
        power = 1 if self.result.row.lower_is_better else -1
        return {distance: [pair.ratio ** power for pair in pairs]
                for distance, pairs in self.result.pairs(self.result.others[0]).items()}

    def all_ratios(self) -> list[float]:
        return [ratio for ratios in self.time_ratios().values() for ratio in ratios]

    def verdict(self, confidence: float) -> Verdict:
        if self.failure:
            return Verdict.UNDECIDED
        each = [ratios for ratios in self.time_ratios().values() if len(ratios) >= MIN_PAIRS]
        overall = median_interval(self.all_ratios(), confidence)
        if overall.low > TOLERANCE or any(median_interval(ratios, confidence).low > TOLERANCE
                                          for ratios in each):
            return Verdict.MISSED
        if overall.high <= TOLERANCE and all(median(ratios) <= TOLERANCE for ratios in each):
            return Verdict.HOLDS
        return Verdict.UNDECIDED

    def run(self, max_rounds: float) -> None:
        """Two rounds, one in each order."""
        began = time.monotonic()
        self.result.run_rounds(int(min(2, max_rounds - self.result.rounds)))
        self.seconds += time.monotonic() - began
        needed = STOP_PAIRS.get(self.verdict(STOP_CONFIDENCE), math.inf)
        self.finished = (bool(self.failure) or self.result.rounds >= max_rounds
                         or len(self.all_ratios()) >= needed)

    def describe(self) -> str:
        ratios = self.all_ratios()
        if self.failure or not ratios:
            return self.failure or "no two runs had the same distance"
        low, high = median_interval(ratios, CONFIDENCE)
        interval = f"({low - 1:+.1%} to {high - 1:+.1%})" if low else "(too few pairs)"
        each = ", ".join(f"{distance.value} {median(some) - 1:+.1%} ({len(some)})"
                         for distance, some in self.time_ratios().items() if len(some) >= MIN_PAIRS)
        return f"{median(ratios) - 1:+7.1%} {interval:<20} {len(ratios):5}  {each}".rstrip()


def compare(results: list[Result], seconds: float, max_rounds: float) -> dict[str, list[Verdict]]:
    """Runs each row at least once, whatever the time limit."""
    print(f"Comparing for up to {seconds:g} s. The change is in time for each operation, so plus",
          f"is slower: the median\nof the pairs, with its {CONFIDENCE:.0%} confidence interval.",
          f"The target is at most {TOLERANCE - 1:+.0%}.", flush=True)
    deadline = time.monotonic() + seconds
    comparisons = [Comparison(result) for result in results]
    while running := [comparison for comparison in comparisons if not comparison.finished]:
        # A row whose runs take four times as long gets half as many.
        comparison = min(running, key=lambda c: c.seconds * c.result.rounds)
        if comparison.result.rounds and time.monotonic() > deadline:
            break
        comparison.run(max_rounds)

    print(f"\n{'row':<24} {'verdict':<9} {'change':>7} {'interval':<20} pairs  by distance (pairs)")
    verdicts = {}
    for comparison in comparisons:
        name, verdict = comparison.result.row.name, comparison.verdict(CONFIDENCE)
        print(f"{name:<24} {verdict.value:<9} {comparison.describe()}")
        verdicts[name] = [verdict]
    return verdicts
