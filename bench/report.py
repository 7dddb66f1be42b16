# SPDX-License-Identifier: BSD-2-Clause
"""Prints a row's figures at each distance, and whether its targets hold."""

from enum import Enum
from statistics import median
from typing import Sized

from measure import Distance, Pair, Result, Series
from rows import Row, Target

# A distance is reported when it has this many runs or pairs, or one from every round.
MIN_SAMPLES = 3


class Verdict(Enum):
    HOLDS = "holds"
    MISSED = "missed"
    UNDECIDED = "undecided"


def enough(result: Result, samples: Sized) -> bool:
    return len(samples) >= min(MIN_SAMPLES, result.rounds)


def reported_pairs(result: Result, other: Series) -> dict[Distance, list[Pair]]:
    return {distance: pairs for distance, pairs in result.pairs(other).items()
            if enough(result, pairs)}


def reported_figures(result: Result) -> dict[Distance, list[float]]:
    return {distance: figures for distance in Distance
            if enough(result, figures := result.ours.figures(distance))}


def print_line(row: Row, series: Series, figure: float, remark: str) -> None:
    print(f"    {series.contender.label:<28} {figure:#10.4g} {row.unit.value:<4}  {remark}")


def print_figures(result: Result) -> None:
    reported = reported_figures(result)
    for distance, figures in reported.items():
        print(f"  {distance.value}")
        print_line(result.row, result.ours, median(figures), f"runs: {len(figures)}")
        for other in result.others:
            if pairs := reported_pairs(result, other).get(distance):
                ratios = [pair.ratio for pair in pairs]
                print_line(result.row, other, median(pair.theirs for pair in pairs),
                           f"ratio {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}),"
                           f" pairs: {len(pairs)}")
    for series in [result.ours, *result.others]:
        if series.failure:
            print(f"  {series.contender.label}: no figure: {series.failure}")
        elif not (reported if series is result.ours else reported_pairs(result, series)):
            print(f"  {series.contender.label}: too few runs at any one distance; over all,",
                  f"{median(run.figure for run in series.runs):#.4g} {result.row.unit.value}")


def judge(row: Row, target: str, limit: float, values: dict[Distance, float]) -> Verdict:
    missed = [distance.value for distance, value in values.items()
              if (value > limit if row.lower_is_better else value < limit)]
    verdict = Verdict.MISSED if missed else Verdict.HOLDS if values else Verdict.UNDECIDED
    where = ", ".join(missed or [distance.value for distance in values])
    print(f"  target, at {'most' if row.lower_is_better else 'least'} {target}: {verdict.value}",
          f"({where or 'no figure'})")
    return verdict


def judge_ratio(result: Result, other: Series, target: Target) -> Verdict:
    plus = f" plus {target.plus:g} {result.row.unit.value}" if target.plus else ""
    return judge(result.row, f"{target.ratio:g} of {other.contender.label}{plus}", target.ratio,
                 {distance: median((pair.ours - target.plus) / pair.theirs for pair in pairs)
                  for distance, pairs in reported_pairs(result, other).items()})


def report(result: Result) -> list[Verdict]:
    """Returns a verdict for each of the row's targets."""
    row = result.row
    print(f"\n{row.name}: {row.title} ({'lower' if row.lower_is_better else 'higher'} is better)")
    if result.ours.failure:
        print(f"  {row.ours.label}: no figure: {result.ours.failure}")
        return [Verdict.UNDECIDED]
    print_figures(result)
    verdicts = [judge_ratio(result, other, row.targets[other.contender])
                for other in result.others if other.contender in row.targets]
    if row.limit:
        verdicts.append(judge(row, f"{row.limit:g} {row.unit.value}", row.limit,
                              {distance: median(figures)
                               for distance, figures in reported_figures(result).items()}))
    return verdicts


def summarize(verdicts: dict[str, list[Verdict]]) -> None:
    """A row counts for its worst verdict."""
    remaining = dict(verdicts)
    print()
    for verdict in (Verdict.MISSED, Verdict.UNDECIDED, Verdict.HOLDS):
        names = [name for name, found in remaining.items() if verdict in found]
        remaining = {name: found for name, found in remaining.items() if name not in names}
        if names:
            print(f"{verdict.value.capitalize()} ({len(names)}): {' '.join(names)}")
