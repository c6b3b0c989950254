"""`./dev test gpu-quick` and `./dev pack gpu-quick`."""

import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import frameworks
import results
from build_tree import BUILD, BuildTree, Settings
from gpu_quick import binaries, machine, runner
from gpu_quick.binaries import Binaries
from gpu_quick.selection import RUNS, Kind, Run
from shell import DevError, say

NAME = "gpu-quick"
_SUITE_SECONDS = 8 * 60


@dataclass(frozen=True)
class Request:
    # A file from `pack`. None builds the binaries here.
    archive: Path | None = None
    # Names or patterns of runs, between commas. None means all.
    only: str | None = None
    logs: Path | None = None


def pack(settings: Settings, archive: Path) -> None:
    """Only a release needs none of this machine's libraries, and has kernels for every GPU."""
    if archive.is_dir() or not archive.parent.is_dir():
        raise DevError(f"{archive} must name a file in a folder that exists")
    path = BUILD if settings.release else BUILD / "release"
    tree = BuildTree(replace(settings, release=True), tests=True, path=path)
    with tempfile.TemporaryDirectory() as scratch:
        binaries.pack(binaries.build(tree, _programs_of(RUNS), Path(scratch)), archive)
    say(f"wrote {archive}, {archive.stat().st_size / 2**20:.1f} MiB")


def test(settings: Settings, request: Request) -> bool:
    """Prints the report. Returns whether every run passed."""
    runs = select(RUNS, request.only)
    logs = (request.logs or BUILD / NAME).absolute()
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DevError(f"cannot keep logs in {logs}: {error.strerror}") from error
    with tempfile.TemporaryDirectory() as scratch:
        if request.archive:
            built = binaries.unpack(request.archive, Path(scratch))
        else:
            tree = BuildTree(settings, tests=True)
            built = binaries.build(tree, _programs_of(runs), Path(scratch))
        host = machine.survey(built)
        say(f"{host.describe()}\nlogs go to {logs}")
        outcomes = run_in_turn(runs, built, host, logs, _SUITE_SECONDS)
    print(report(outcomes, host))
    return not any(outcome.tally.failures for outcome in outcomes)


def select(runs: Sequence[Run], only: str | None) -> list[Run]:
    if only is None:
        return list(runs)
    patterns = only.lower().replace("-", "_").replace(",", " ").split() or [only]
    for pattern in patterns:
        if not any(fnmatchcase(run.name, pattern) for run in runs):
            raise DevError(f"no run '{pattern}'; try {', '.join(run.name for run in runs)}")
    return [run for run in runs if any(fnmatchcase(run.name, each) for each in patterns)]


def run_in_turn(
    runs: Sequence[Run], built: Binaries, host: machine.Machine, logs: Path, seconds: float
) -> list[runner.Outcome]:
    """Runs one at a time, since programs slow each other on a GPU, for `seconds` at most."""
    python = frameworks.named_python() or Path(sys.executable)
    end = time.monotonic() + seconds
    outcomes = []
    for run in runs:
        launcher: list[str | Path] = (
            [python, "-m", "pytest"] if run.kind is Kind.PYTEST else [built.program(run.program)]
        )
        if (left := end - time.monotonic()) > 0:
            env = machine.environment(run, host, built)
            outcome = runner.carry_out(run, launcher, env, min(run.limit_seconds, left), logs)
        else:
            outcome = runner.Outcome(run.name)
            outcome.tally.fail(run.name, f"It did not start within the suite's {seconds:g} s.")
        say(outcome.line())
        outcomes.append(outcome)
    return outcomes


def report(outcomes: Sequence[runner.Outcome], host: machine.Machine) -> str:
    """Skips and failures, then a line for each run, then the closing line."""
    total = results.Tally()
    for outcome in outcomes:
        total.passed += outcome.tally.passed
        total.failures += outcome.tally.failures
        total.skip_reasons += outcome.tally.skip_reasons
    seconds = sum(outcome.seconds for outcome in outcomes)
    table = [outcome.line() for outcome in outcomes]
    return total.report([*table, f"{seconds:.0f} s on {host.describe()}"])


def _programs_of(runs: Sequence[Run]) -> list[str]:
    return [run.program for run in runs if run.program]
