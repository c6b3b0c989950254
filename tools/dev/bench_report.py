"""Turns the JSON lines of the comparison benchmarks into ratios."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import geometric_mean

from shell import DevError

# Smaller messages are shown, but the GPU's targets start here.
_SMALLEST_IN_GPU_MEAN = 1024


@dataclass(frozen=True)
class Row:
    op: str
    dtype: str
    ranks: int
    bytes: int
    buffers: str
    library: str
    time_us: float
    rewrite_us: float = 0
    detail: str = ""
    # What both sides were held to on a GPU, or 0 for a free choice.
    blocks: int = 0

    @property
    def case(self) -> tuple[str, str, int, int, int]:
        return self.op, self.dtype, self.ranks, self.blocks, self.bytes

    @property
    def gross_us(self) -> float:
        return self.time_us + self.rewrite_us


@dataclass(frozen=True)
class Comparison:
    """Coterie's time for a call, and that of the fastest baseline that counts."""

    ours: Row
    theirs: Row

    @property
    def title(self) -> str:
        row = self.ours
        blocks = f", {row.blocks} blocks" if row.blocks else ""
        return f"{row.op}, {row.dtype}, {row.ranks} ranks{blocks}, {row.buffers}"

    @property
    def ratio(self) -> float:
        return self.theirs.time_us / self.ours.time_us

    @property
    def counts(self) -> bool:
        return self.theirs.library != "nccl" or self.ours.bytes >= _SMALLEST_IN_GPU_MEAN


def parse(text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip():
                rows.append(Row(**json.loads(line)))
        except (TypeError, ValueError) as error:
            raise DevError(f"line {number} is not a result of ./dev bench: {error}") from error
    return rows


def _best_baseline(ours: Row, rows: Iterable[Row]) -> Row | None:
    """A baseline may use ordinary buffers in place of symmetric ones, if that is faster."""
    allowed = {"ordinary", ours.buffers}
    baselines = [
        row
        for row in rows
        if row.library != "coterie" and row.case == ours.case and row.buffers in allowed
    ]
    return min(baselines, key=lambda row: row.time_us, default=None)


def merge(runs: Sequence[Sequence[Row]]) -> list[Row]:
    """Joins runs against different baselines, or against one with different settings.

    Each baseline keeps its best time, and Coterie the one from beside the fastest baseline.
    """
    baselines = [row for run in runs for row in run if row.library != "coterie"]

    def is_kept(row: Row, run: Sequence[Row]) -> bool:
        if row.library == "coterie":
            return _best_baseline(row, baselines) in (None, *run)
        return (
            _best_baseline(row, (other for other in baselines if other.library == row.library))
            is row
        )

    return [row for run in runs for row in run if is_kept(row, run)]


def tables(rows: Sequence[Row]) -> list[list[Comparison]]:
    """One for each title of a comparison, by rising size."""
    comparisons = [
        Comparison(row, baseline)
        for row in rows
        if row.library == "coterie"
        and row.op != "launch"
        and (baseline := _best_baseline(row, rows))
    ]
    titles = [comparison.title for comparison in comparisons]
    comparisons.sort(key=lambda comparison: (titles.index(comparison.title), comparison.ours.bytes))
    return [
        list(table) for _, table in groupby(comparisons, key=lambda comparison: comparison.title)
    ]


def format_bytes(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 1 << shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} B"


def _describe_table(table: Sequence[Comparison]) -> Iterator[str]:
    yield f"{table[0].title}: microseconds per call"
    yield f"{'size':>10} {'coterie':>10} {'baseline':>10} {'ratio':>7} {'rewrite':>10}"
    for comparison in table:
        ours, theirs = comparison.ours, comparison.theirs
        windows = (
            " with windows" if (theirs.library, theirs.buffers) == ("nccl", "symmetric") else ""
        )
        yield (
            f"{format_bytes(ours.bytes):>10} {ours.time_us:10.2f} {theirs.time_us:10.2f} "
            f"{comparison.ratio:6.2f}x {ours.rewrite_us:10.2f}  "
            f"{ours.detail} against {theirs.detail}{windows}"
        )
    yield ""


def _summarize(table: Sequence[Comparison]) -> str:
    counted = [comparison for comparison in table if comparison.counts] or table
    # What a call adds to the rewriting can drown in the noise of a busy machine.
    if any(min(comparison.ours.time_us, comparison.theirs.time_us) <= 0 for comparison in counted):
        return f"{table[0].title:<58} too noisy to tell"
    worst = min(counted, key=lambda comparison: comparison.ratio)
    gross = geometric_mean(
        comparison.theirs.gross_us / comparison.ours.gross_us for comparison in counted
    )
    return (
        f"{table[0].title:<58} {geometric_mean(comparison.ratio for comparison in counted):5.2f}x "
        f"{gross:11.2f}x {worst.ratio:6.2f}x at {format_bytes(worst.ours.bytes)}"
    )


def _describe_bandwidth(rows: Sequence[Row]) -> Iterator[str]:
    """The rewriting is a copy of the message on every rank, which is the least that it can cost."""
    for row in rows:
        is_large_sum = (row.op, row.detail, row.bytes) == ("all_reduce", "peer/direct", 256 << 20)
        if is_large_sum and not row.blocks:
            yield (
                f"all_reduce of 256 MiB, {row.dtype}, {row.ranks} ranks, symmetric: "
                f"{row.rewrite_us / row.time_us:.0%} of the copy bandwidth"
            )


def _describe_launches(rows: Sequence[Row]) -> Iterator[str]:
    for ranks in sorted({row.ranks for row in rows if row.op == "launch"}):
        us = {row.detail: row.time_us for row in rows if (row.op, row.ranks) == ("launch", ranks)}
        yield (
            f"host time of a launch, {ranks} ranks: a bare kernel {us['bare']:.1f} us; "
            f"peer {us['peer']:.1f} us, {us['peer'] / us['bare']:.2f} of that; "
            f"NCCL {us['direct']:.1f} us; nccl {us['nccl']:.1f} us, "
            f"{us['nccl'] / (us['direct'] + us['bare']):.2f} of NCCL plus a bare kernel"
        )


def describe(rows: Sequence[Row]) -> Iterator[str]:
    """The lines of a report for people."""
    all_tables = tables(rows)
    for table in all_tables:
        yield from _describe_table(table)
    if all_tables:
        yield f"{'Times as fast as the best baseline':<58} {'mean':>6} {'with rewrite':>12}  worst"
    yield from map(_summarize, all_tables)
    yield from _describe_bandwidth(rows)
    yield from _describe_launches(rows)
