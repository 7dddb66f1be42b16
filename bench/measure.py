# SPDX-License-Identifier: BSD-2-Clause
"""Runs a row's contenders in turn, and pairs runs that had the same distance between the CPUs."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple, Optional

from contenders import Contender, Failed, Machine, cache_line_time
from rows import Row


class Distance(Enum):
    ONE_CPU = "one CPU"
    SIBLING = "sibling"  # two threads of one core
    NEAR = "near"  # cores that share a cache
    FAR = "far"


# The most microseconds that a cache line takes at each distance. On AMD EPYC it takes about
# 0.035, 0.08 and 0.28. Any longer means that another program had one of the CPUs.
BOUNDS = {Distance.SIBLING: 0.055, Distance.NEAR: 0.16, Distance.FAR: 2.0}


def measure_distance(machine: Machine) -> Optional[Distance]:
    if machine.cpus[0] == machine.cpus[1]:
        return Distance.ONE_CPU
    time = cache_line_time(machine)
    return next((distance for distance, bound in BOUNDS.items() if time < bound), None)


class Run(NamedTuple):
    number: int  # counts the runs of all contenders of the row
    figure: float
    distance: Optional[Distance]  # None unless it was the same before and after


class Pair(NamedTuple):
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


@dataclass
class Series:
    """One contender's runs, until it fails."""

    contender: Contender
    runs: list[Run] = field(default_factory=list)
    failure: Optional[str] = None

    def figures(self, distance: Distance) -> list[float]:
        return [run.figure for run in self.runs if run.distance is distance]


class Result:
    """All runs of one row."""

    def __init__(self, row: Row, machine: Machine) -> None:
        self.row = row
        self.machine = replace(machine, cpus=(machine.cpus[0],) * 2) if row.one_cpu else machine
        if row.plot:
            self.machine = replace(self.machine, seconds=machine.seconds / 3)
        self.ours = Series(row.ours)
        self.others = [Series(other) for other in [*row.targets, *row.others]]
        self.rounds = 0
        self.runs = 0

    def run_rounds(self, count: int) -> None:
        everyone = [self.ours, *self.others]
        before = measure_distance(self.machine)
        for _ in range(count):
            # The order alternates, so that neither side always runs first.
            for series in reversed(everyone) if self.rounds % 2 else everyone:
                if not series.failure and not self.ours.failure:
                    before = self.run(series, before)
            self.rounds += 1

    def run(self, series: Series, before: Optional[Distance]) -> Optional[Distance]:
        """Returns the distance after the run."""
        try:
            figure = self.row.in_unit(series.contender.measure(self.machine, self.row.size))
        except Failed as error:
            series.failure = str(error)
            return measure_distance(self.machine)
        after = measure_distance(self.machine)
        series.runs.append(Run(self.runs, figure, after if after is before else None))
        self.runs += 1
        return after

    def pairs(self, other: Series) -> dict[Distance, list[Pair]]:
        """Pairs each run with the other side's latest unpaired one at the same distance."""
        pairs = defaultdict(list)
        unpaired: dict[tuple[Distance, bool], float] = {}
        runs = [(run, series is self.ours) for series in (self.ours, other) for run in series.runs]
        for (_, figure, distance), is_ours in sorted(runs):
            if not distance:
                continue
            match = unpaired.pop((distance, not is_ours), None)
            if match is None:
                unpaired[distance, is_ours] = figure
            else:
                pairs[distance].append(Pair(figure, match) if is_ours else Pair(match, figure))
        return {distance: pairs[distance] for distance in Distance if distance in pairs}
