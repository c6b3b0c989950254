"""How `./dev bench network` starts ranks on two emulated machines, and what it must reach."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from bench_report import Comparison, Row, tables
from shell import ROOT, Command, DevError

_SUPPORT = ROOT / "tests/support"


def default_ranks() -> list[int]:
    return [2, 8] if len(os.sched_getaffinity(0)) >= 8 else [2]


def on_two_machines(ranks: int, program: Command, *, is_bound: bool) -> Command:
    """The command that runs `program` as each rank. A bound rank has a core of its own."""
    if ranks % 2 != 0:
        raise DevError(f"two machines cannot share {ranks} ranks evenly")
    machines: Command = [sys.executable, _SUPPORT / "machines.py", "--count=2", "--required"]
    launcher: list[str] = [shutil.which("mpirun.openmpi") or "mpirun", "-n", str(ranks)]
    launcher += ["--host", f"10.77.0.1:{ranks // 2},10.77.0.2:{ranks // 2}", "--bind-to", "none"]
    settings = {"plm_rsh_agent": _SUPPORT / "on_machine.sh", "pml": "ob1", "btl": "tcp,vader,self"}
    for name, value in settings.items():
        launcher += ["--mca", name, str(value)]
    cores = sorted(os.sched_getaffinity(0))
    if ranks > len(cores):
        launcher += ["--mca", "mpi_yield_when_idle", "1"]
    elif is_bound:
        # mpirun would give the same cores to the ranks of both machines.
        core = f"$(echo {' '.join(map(str, cores))} | cut -d ' ' -f $((OMPI_COMM_WORLD_RANK + 1)))"
        launcher += ["sh", "-c", f'exec taskset -c {core} "$0" "$@"']
    return [*machines, *launcher, *program]


def _target_of(row: Row) -> tuple[float, float] | None:
    """The mean ratio that is required, and the one that is aimed at."""
    if row.op == "all_reduce":
        return {2: (1, 1.3), 8: (1.3, 2)}.get(row.ranks)
    if row.ranks != 2 or not row.op.startswith("torch_"):
        return None
    return (2, 4) if row.op == "torch_all_reduce" else (1.3, 2)


def _assess(table: Sequence[Comparison], required: float) -> tuple[str, str]:
    if any(min(each.ours.time_us, each.theirs.time_us) <= 0 for each in table):
        return "", "too noisy to tell"
    ratios = [each.ratio for each in table]
    mean = geometric_mean(ratios)
    if table[0].ours.op == "torch_all_reduce" and min(ratios) < 1:
        return f"{mean:.2f}x", "MISSED, since a size is slower"
    return f"{mean:.2f}x", "met" if mean >= required else "MISSED"


def describe(rows: Sequence[Row]) -> Iterator[str]:
    """The lines of a table of the targets that `rows` measure."""
    yield f"{'Targets, on two machines':<50} {'mean':>7} {'required':>8} {'aim':>5}"
    for table in tables(rows):
        ours, theirs = table[0].ours, table[0].theirs
        if target := _target_of(ours):
            mean, result = _assess(table, target[0])
            title = f"{ours.op}, {ours.ranks} ranks, over {theirs.library}"
            yield f"{title:<50} {mean:>7} {target[0]:7g}x {target[1]:4g}x  {result}"
