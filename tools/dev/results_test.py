"""The closing line must count every case, and must never hide a failure."""

import json
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import results

PASSED = '<testcase classname="Sum" name="Adds" status="run"/>'
FAILED = """<testcase classname="Sum" name="Wraps" status="run">
  <failure>sum.cc:7\n2 is not 3</failure><failure>sum.cc:8\n4 is not 5</failure></testcase>"""
DISABLED = '<testcase classname="Sum" name="Later" status="notrun"/>'


def skipped(line, reason):
    return f'<testcase status="run"><skipped>sum.cc:{line}\n{reason}\n</skipped></testcase>'


class CountTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.build = Path(folder.name)
        (self.build / "meson-logs").mkdir()
        self.tests = []

    def declare(self, name, protocol="gtest", workdir=None):
        description = {"name": name, "protocol": protocol, "workdir": workdir}
        self.tests.append(results.MesonTest.from_introspection(self.build, description))

    def log(self, name, result="OK", status=0, **streams):
        record = {"name": name, "result": result, "returncode": status, "stdout": "", **streams}
        with (self.build / "meson-logs/testlog.json").open("a") as log:
            print(json.dumps(record), file=log)

    def write_xml(self, name, *cases):
        text = f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>"
        (self.build / f"{name}.xml").write_text(text)

    def assert_report(self, closing_line, *phrases):
        tally = results.Tally()
        results.count(self.build, self.tests, tally)
        report = tally.report()
        self.assertEqual(report.splitlines()[-1], closing_line)
        for phrase in phrases:
            self.assertEqual(report.count(phrase), 1, f"{phrase!r} in {report!r}")

    def test_counts_each_case_once(self):
        self.declare("sum")
        self.write_xml("sum", PASSED, PASSED, FAILED, DISABLED, skipped(1, "no GPU"))
        self.log("sum", "FAIL", 1)
        self.assert_report("2 passed, 1 failed, 2 skipped", "Sum.Wraps", "2 is not 3", "4 is not 5")

    def test_adds_another_threads_results(self):
        tally = results.Tally(1, [("sum", "wrong")], Counter(["no GPU"]))
        tally.add(results.Tally(2, [("gather", "hung")], Counter(["no GPU", "no NCCL"])))
        self.assertEqual(tally.counts(), "3 passed, 2 failed, 3 skipped")

    def test_prints_each_skip_reason_once(self):
        self.declare("sum")
        self.write_xml("sum", skipped(1, "no GPU"), skipped(2, "no GPU"), skipped(3, "no NCCL"))
        self.log("sum")
        self.assert_report("0 passed, 0 failed, 3 skipped", "2: no GPU", "1: no NCCL")

    def test_crash_fails_and_shows_the_output(self):
        self.declare("sum")
        self.log("sum", "FAIL", -11, stdout="[ RUN ] Sum.Adds\n", stderr="bad pointer")
        self.assert_report("0 passed, 1 failed, 0 skipped", "Sum.Adds", "bad pointer", "-11")

    def test_hang_at_exit_fails_though_every_case_passed(self):
        self.declare("sum")
        self.write_xml("sum", PASSED)
        self.log("sum", "TIMEOUT", -15)
        self.assert_report("1 passed, 1 failed, 0 skipped", "TIMEOUT")

    def test_leak_at_exit_fails_though_every_case_passed(self):
        self.declare("sum")
        self.write_xml("sum", PASSED)
        self.log("sum", "FAIL", 1, stderr="LeakSanitizer")
        self.assert_report("1 passed, 1 failed, 0 skipped", "LeakSanitizer")

    def test_failed_case_does_not_hide_a_race(self):
        self.declare("sum")
        self.write_xml("sum", FAILED)
        self.log("sum", "FAIL", 66, stderr="data race")
        self.assert_report("0 passed, 2 failed, 0 skipped", "data race")

    def test_success_without_cases_fails(self):
        for name in ("absent", "empty", "truncated"):
            self.declare(name)
            self.log(name)
        self.write_xml("empty")
        (self.build / "truncated.xml").write_text(f"<testsuites>{PASSED}")
        self.assert_report("0 passed, 3 failed, 0 skipped")

    def test_earlier_results_do_not_count(self):
        for name in ("rerun", "never_started"):
            self.declare(name)
            self.write_xml(name, PASSED)
            self.log(name)
        results.forget(self.build, self.tests)
        self.log("rerun")
        self.assert_report("0 passed, 2 failed, 0 skipped", "no test case", "no result")

    def test_exit_status_tests_count_as_one_each(self):
        for name in ("good", "bad", "unable"):
            self.declare(name, protocol="exitcode")
        self.log("good")
        self.log("bad", "FAIL", 1, stdout="two symbols exported")
        self.log("unable", "SKIP", 77, stdout="looking\nno mpirun\n")
        self.assert_report("1 passed, 1 failed, 1 skipped", "two symbols", "1: no mpirun")

    def test_reads_xml_from_the_working_directory(self):
        (self.build / "elsewhere").mkdir()
        self.declare("sum", workdir=str(self.build / "elsewhere"))
        self.write_xml("elsewhere/sum", PASSED)
        self.log("sum")
        self.assert_report("1 passed, 0 failed, 0 skipped")

    def test_reads_failures_that_are_not_utf8(self):
        self.declare("sum")
        (self.build / "sum.xml").write_bytes(b"<testcase><failure>got \xff</failure></testcase>")
        self.log("sum", "FAIL", 1)
        self.assert_report("0 passed, 1 failed, 0 skipped", "got ")

    def test_knows_names_as_any_meson_logs_them(self):
        for name in ("store", "directory_store", "host:store"):
            self.declare(name, protocol="exitcode")
        self.log("coterie:unit+sanitize / directory_store")
        self.log("unit - coterie:host:store")
        self.log("coterie:store")
        self.assert_report("3 passed, 0 failed, 0 skipped")


if __name__ == "__main__":
    unittest.main()
