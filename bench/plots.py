# SPDX-License-Identifier: BSD-2-Clause
"""Draws a sweep over message sizes, with gnuplot."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from contenders import Failed


class Point(NamedTuple):
    size: int
    ours: float
    theirs: float
    ratio: float


SCRIPT = """
set terminal svg size 760,560 font "sans,13" background "white"
set multiplot layout 2,1 margins 0.13,0.96,0.09,0.93 spacing 0,0.11
set logscale x 2
set xtics ("1 B" 1, "16 B" 16, "256 B" 256, "4 KiB" 2**12, "64 KiB" 2**16, "1 MiB" 2**20, \\
           "16 MiB" 2**24)
set xrange [0.8:1.25 * 2**24]
set grid
set key top left
set title "{title}"
set ylabel "{unit}"
set logscale y
plot $points using 1:2 with linespoints lc "#0072b2" lw 2 pt 7 ps 0.6 title "anydapl", \\
     $points using 1:3 with linespoints lc "#d55e00" lw 2 pt 5 ps 0.6 title "UCX"
unset title
unset logscale y
set yrange [0:*]
set ylabel "anydapl / UCX, worst distance"
plot $points using 1:4 with linespoints lc "#0072b2" lw 2 pt 7 ps 0.6 notitle, \\
     1 with lines lc "#d55e00" dashtype 2 notitle
unset multiplot
"""


def draw(path: Path, title: str, unit: str, points: list[Point]) -> None:
    data = "".join(" ".join(map(str, point)) + "\n" for point in points)
    script = f"$points << END\n{data}END\n" + SCRIPT.format(title=title, unit=unit)
    try:
        picture = subprocess.run(["gnuplot"], input=script, stdout=subprocess.PIPE, text=True,
                                 timeout=60, check=True).stdout
        path.write_text(picture)
    except (OSError, subprocess.SubprocessError) as error:
        raise Failed(f"cannot draw {path}: {error}") from None
