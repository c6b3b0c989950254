"""Sets the results of `./dev bench torch` beside the ratios that Coterie must reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench_report import Comparison, Row, format_bytes, tables

_RANKS = 2


@dataclass(frozen=True)
class _Target:
    op: str
    title: str
    required: float
    aim: float
    # The ratio is Coterie's time over the baseline's, and not its speed.
    is_cost: bool = False


_TARGETS = (
    _Target("overhead", "all_reduce of 1 KiB, time over fake's", 2, 1.2, is_cost=True),
    _Target("async_overhead", "the same with async_op and wait", 3, 1.5, is_cost=True),
    _Target("round_trip", "send and recv, speed over Gloo's", 2, 5),
    _Target("host_time", "host time on CUDA, speed over NCCL's", 1.5, 2),
    _Target("async_host_time", "the same with async_op and wait", 1.5, 2),
    _Target("decode", "tensor-parallel decoding, speed over Gloo's", 2, 3),
)


def _assess(target: _Target, table: Sequence[Comparison]) -> tuple[str, str]:
    """The ratio at the worst size, and whether it meets the target."""
    if not table:
        return "", "not measured"
    if any(min(each.ours.time_us, each.theirs.time_us) <= 0 for each in table):
        return "", "too noisy to tell"
    worst = min(table, key=lambda each: each.ratio)
    ratio = 1 / worst.ratio if target.is_cost else worst.ratio
    is_met = ratio <= target.required if target.is_cost else ratio >= target.required
    result = "met" if is_met else "MISSED"
    if len(table) > 1:
        result += f", at the worst size, {format_bytes(worst.ours.bytes)}"
    if target.op == "decode":
        ours, theirs = 1e6 / worst.ours.time_us, 1e6 / worst.theirs.time_us
        result += f", {ours:.1f} against {theirs:.1f} tokens per second"
    return f"{ratio:.2f}x", result


def describe(rows: Sequence[Row]) -> Iterator[str]:
    """The lines of a table with every target, measured or not."""
    by_op = {table[0].ours.op: table for table in tables(rows) if table[0].ours.ranks == _RANKS}
    yield f"{f'Targets, with {_RANKS} ranks':<46} {'ratio':>7} {'required':>14} {'aim':>5}"
    for target in _TARGETS:
        ratio, result = _assess(target, by_op.get(target.op, ()))
        required = f"{'at most' if target.is_cost else 'at least'} {target.required:g}x"
        yield f"{target.title:<46} {ratio:>7} {required:>14} {target.aim:4g}x  {result}"
