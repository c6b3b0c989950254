"""Turns the files that `meson test` leaves into one count of test cases."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from shell import DevError

# The end of a log is where a crash or a sanitizer's report is.
_OUTPUT_LINES = 200
DEFAULT_LOG = "testlog"


@dataclass
class Tally:
    passed: int = 0
    # The name and the output of each.
    failures: list[tuple[str, str]] = field(default_factory=list)
    skip_reasons: Counter[str] = field(default_factory=Counter)

    def fail(self, name: str, output: str) -> None:
        self.failures.append((name, output.strip()))

    def add(self, other: "Tally") -> None:
        self.passed += other.passed
        self.failures += other.failures
        self.skip_reasons += other.skip_reasons

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Counts an error as a failure, so that the closing line never hides one."""
        try:
            yield
        except DevError as error:
            self.fail(name, str(error))

    def counts(self) -> str:
        skipped = self.skip_reasons.total()
        return f"{self.passed} passed, {len(self.failures)} failed, {skipped} skipped"

    def report(self, summary: Sequence[str] = ()) -> str:
        """Skip reasons, then failures, then the lines of `summary`, then the closing line."""
        lines = [f"SKIPPED {count}: {reason}" for reason, count in self.skip_reasons.most_common()]
        lines += [f"FAILED {name}\n{output}\n" for name, output in self.failures]
        return "\n".join([*lines, *summary, self.counts()])


@dataclass(frozen=True)
class MesonTest:
    name: str
    # Where googletest writes its cases. None for a test that has only an exit status.
    xml: Path | None

    @staticmethod
    def from_introspection(build: Path, test: Mapping[str, Any]) -> "MesonTest":
        xml = Path(test["workdir"] or build) / f"{test['name']}.xml"
        return MesonTest(test["name"], xml if test["protocol"] == "gtest" else None)


def forget(build: Path, tests: Sequence[MesonTest], log: str = DEFAULT_LOG) -> None:
    """Removes an earlier run's results, so that `count` cannot take them for new."""
    _log_path(build, log).unlink(missing_ok=True)
    for test in tests:
        if test.xml:
            test.xml.unlink(missing_ok=True)


def count(
    build: Path, tests: Sequence[MesonTest], tally: Tally, label: str = "", log: str = DEFAULT_LOG
) -> None:
    """Adds `tests`, whose names are distinct, to `tally`. One with no result has failed."""
    records = dict(_read_log(_log_path(build, log), tests))
    for test in tests:
        name = label + test.name
        if test.name in records:
            _count_executable(name, test.xml, records[test.name], tally)
        else:
            tally.fail(name, "Meson recorded no result.")


def count_pytest(xml: Path, tally: Tally, *, succeeded: bool) -> None:
    cases = read_cases(xml)
    failures_before = len(tally.failures)
    for case in cases:
        count_pytest_case(case, tally)
    if not cases or (not succeeded and len(tally.failures) == failures_before):
        tally.fail("pytest", "It failed outside the tests, or ran none.")


def count_pytest_case(case: ElementTree.Element, tally: Tally) -> None:
    problems = case.findall("failure") + case.findall("error")
    if problems:
        tally.fail(f"{case.get('classname')}.{case.get('name')}", problems[0].text or "")
    elif (skipped := case.find("skipped")) is not None:
        tally.skip_reasons[skipped.get("message", "")] += 1
    else:
        tally.passed += 1


def _log_path(build: Path, log: str) -> Path:
    return build / "meson-logs" / f"{log}.json"


def _read_log(log: Path, tests: Sequence[MesonTest]) -> Iterator[tuple[str, dict[str, Any]]]:
    for line in log.read_text(encoding="utf-8").splitlines() if log.exists() else []:
        record = json.loads(line)
        # Each release of Meson puts the project and the suites before the name in its own way.
        logged = f":{record['name']}"
        names = [t.name for t in tests if logged.endswith((f":{t.name}", f" / {t.name}"))]
        if names:
            yield max(names, key=len), record


def _count_executable(name: str, xml: Path | None, record: dict[str, Any], tally: Tally) -> None:
    output = (record["stdout"] + record.get("stderr", "")).strip().splitlines()
    tail = "\n".join(output[-_OUTPUT_LINES:])
    result, status = record["result"], record["returncode"]
    if result == "SKIP":
        tally.skip_reasons[output[-1] if output else f"{name} gave no reason"] += 1
        return

    cases = read_cases(xml) if xml else []
    failures_before = len(tally.failures)
    for case in cases:
        count_gtest_case(name, case, tally)
    # googletest exits with 1 for a failed case. Anything else, like a leak or a
    # race reported at exit, is a failure that the cases do not show.
    if len(tally.failures) > failures_before and (result, status) == ("FAIL", 1):
        return
    if result != "OK":
        tally.fail(f"{name} ({result}, exit status {status})", tail)
    elif not xml:
        tally.passed += 1
    elif not cases:
        tally.fail(f"{name} (reported no test case)", tail)


def read_cases(xml: Path) -> list[ElementTree.Element]:
    try:
        # A failure's message may quote bytes that are not UTF-8.
        text = xml.read_text(encoding="utf-8", errors="replace")
        return list(ElementTree.fromstring(text).iter("testcase"))
    except (FileNotFoundError, ElementTree.ParseError):
        return []


def count_gtest_case(executable: str, case: ElementTree.Element, tally: Tally) -> None:
    failures = case.findall("failure")
    skipped = case.find("skipped")
    if failures:
        name = f"{executable}: {case.get('classname')}.{case.get('name')}"
        tally.fail(name, "\n".join(failure.text or "" for failure in failures))
    elif skipped is not None:
        # The first line is the source location.
        reason = " ".join((skipped.text or "").partition("\n")[2].split())
        tally.skip_reasons[reason or f"{executable} gave no reason"] += 1
    elif case.get("status") == "notrun":
        tally.skip_reasons["disabled in the source"] += 1
    else:
        tally.passed += 1
