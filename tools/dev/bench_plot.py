"""Draws the ratios of the comparison benchmarks with gnuplot."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import apt
from bench_report import Comparison, Row, format_bytes, tables
from shell import DevError

_STYLE = """
set terminal svg size 900,380 background "white" font "sans-serif,12"
set logscale xy 2
set grid
set key outside right
set ylabel "times as fast as the best baseline"
set format y "%g"
set xtics ({ticks})
set style data linespoints
"""


def _quote(text: str) -> str:
    return "'" + " ".join(text.split()).replace("'", "''") + "'"


def _draw(curves: Sequence[Sequence[Comparison]], path: Path) -> None:
    ticks = ", ".join(f"{_quote(format_bytes(1 << n))} {1 << n}" for n in range(6, 31, 4))
    plots = [f"'-' title {_quote(curve[0].title)} noenhanced linewidth 2" for curve in curves]
    script = [_STYLE.format(ticks=ticks), f"plot {', '.join(plots)}, 1 notitle linecolor 'black'"]
    for curve in curves:
        script += [f"{comparison.ours.bytes:d} {comparison.ratio}" for comparison in curve] + ["e"]
    drawn = subprocess.run(
        ["gnuplot"], input="\n".join(script), capture_output=True, text=True, check=False
    )
    if drawn.returncode != 0:
        raise DevError(f"gnuplot failed: {drawn.stderr}")
    path.write_text(drawn.stdout)


def draw(rows: Sequence[Row], folder: Path, name: str) -> None:
    """Writes a plot of the f32 all-reduce, and one of the other operations on the most ranks."""
    apt.ensure([apt.program("gnuplot-nox", "gnuplot")])
    curves = [table for table in tables(rows) if len(table) > 1 and table[0].ours.dtype == "f32"]
    # One number of blocks keeps a plot legible. The fewest is the hardest case.
    blocks = min((curve[0].ours.blocks for curve in curves if curve[0].ours.blocks), default=0)
    curves = [curve for curve in curves if curve[0].ours.blocks == blocks]
    sums = [curve for curve in curves if curve[0].ours.op == "all_reduce"]
    others = [curve for curve in curves if curve not in sums]
    most_ranks = max((curve[0].ours.ranks for curve in others), default=0)
    others = [curve for curve in others if curve[0].ours.ranks == most_ranks]
    # On CPUs the two kinds of buffer are close, and both would not fit in the key.
    if name == "host":
        others = [curve for curve in others if curve[0].ours.buffers == "ordinary"]
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, chosen in (("all_reduce", sums), ("others", others)):
        if chosen:
            _draw(chosen, folder / f"{name}_{suffix}.svg")
