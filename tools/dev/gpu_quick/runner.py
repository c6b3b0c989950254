"""Carries out one run within its time limit, and counts its results."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import results
from gpu_quick.selection import Kind, Run
from shell import ROOT

_TAIL_LINES = 25
_SKIP_STATUS = 77


@dataclass
class Outcome:
    name: str
    seconds: float = 0
    tally: results.Tally = field(default_factory=results.Tally)

    def line(self) -> str:
        result = "FAILED" if self.tally.failures else "ok"
        return f"{self.name:<24}{self.seconds:6.1f} s  {result:<7}{self.tally.counts()}"


def carry_out(
    run: Run, launcher: Sequence[str | Path], env: Mapping[str, str], limit: float, logs: Path
) -> Outcome:
    """Starts `launcher` with the run's arguments, and leaves NAME.log and NAME.xml in `logs`."""
    log, xml = logs / f"{run.name}.log", logs / f"{run.name}.xml"
    xml.unlink(missing_ok=True)
    report_flags = {
        Kind.GTEST: [f"--gtest_output=xml:{xml}"],
        Kind.PYTEST: ["-v", "--durations=0", f"--junit-xml={xml}"],
        Kind.PROGRAM: [],
    }
    start = time.monotonic()
    problem = _execute([*launcher, *report_flags[run.kind], *run.arguments], env, limit, log)
    outcome = Outcome(run.name, time.monotonic() - start)
    _count_results(run, problem, results.read_cases(xml), _tail(log.read_bytes()), outcome.tally)
    return outcome


def _execute(command: Sequence[str | Path], env: Mapping[str, str], limit: float, log: Path) -> str:
    """Returns what went wrong, or "" if the command succeeded."""
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return f"cannot start {command[0]}: {error.strerror}"
    try:
        status = process.wait(limit)
    except subprocess.TimeoutExpired:
        return f"stopped at its limit of {limit:.3g} s"
    finally:
        # A rank that was left behind would keep the GPU busy during the next run.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status < 0:
        return f"ended by signal {-status}"
    return {0: "", _SKIP_STATUS: "skipped"}.get(status, f"exit status {status}")


def _count_results(
    run: Run, problem: str, cases: Sequence[ElementTree.Element], tail: str, tally: results.Tally
) -> None:
    passed: list[str] = []
    not_passed: list[str] = []
    for case in cases:
        name = f"{case.get('classname')}.{case.get('name')}"
        passed_before = tally.passed
        if run.kind is Kind.PYTEST:
            results.count_pytest_case(case, tally)
        else:
            results.count_gtest_case(run.name, case, tally)
        (passed if tally.passed > passed_before else not_passed).append(name)
    tally.failures = [(name, _tail(output.encode())) for name, output in tally.failures]

    # Failed cases explain a status of 1. Any other end is a failure of its own.
    if problem and not (tally.failures and problem == "exit status 1"):
        tally.fail(f"{run.name} ({problem})", tail)
    if tally.failures:
        return
    if run.kind is Kind.PROGRAM:
        tally.passed += 1
    for pattern in run.required:
        if not any(fnmatchcase(name, pattern) for name in passed):
            skips = any(fnmatchcase(name, pattern) for name in not_passed)
            why = "Every case that it matches skipped." if skips else "It matches no case."
            tally.fail(f"{run.name}: {pattern}", why)


def _tail(output: bytes) -> str:
    return "\n".join(output.decode(errors="replace").splitlines()[-_TAIL_LINES:])
