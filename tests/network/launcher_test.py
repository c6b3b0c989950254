"""Jobs that meet through PMIx, with no store. The arguments are job_rank and coterie."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

JOB_RANK = sys.argv.pop(1)
COTERIE = sys.argv.pop(1)
MPIRUN = shutil.which("mpirun.openmpi")
ON_MACHINE = Path(__file__).resolve().parents[1] / "support/on_machine.sh"
HAS_MACHINES = "COTERIE_TEST_NAMESPACES" in os.environ


def run(*command: str, **variables: str) -> tuple[int, list[str]]:
    """The exit status, and the lines of the output in sorted order."""
    environment = {**os.environ, "COTERIE_BACKEND": "host", "COTERIE_TIMEOUT": "60s", **variables}
    done = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, timeout=100, check=False
    )
    return done.returncode, sorted(done.stdout.splitlines())


def mpirun(*arguments: str, **variables: str) -> tuple[int, list[str]]:
    assert MPIRUN
    flags = ["--allow-run-as-root", "--oversubscribe", "--quiet", "--bind-to", "none"]
    flags += ["--mca", "odls_base_sigkill_timeout", "0"]
    if "--host" in arguments:
        flags += ["--mca", "plm_rsh_agent", str(ON_MACHINE)]
    return run(MPIRUN, *flags, *arguments, **variables)


class Case(unittest.TestCase):
    def assert_refused(self, outcome: tuple[int, list[str]], *phrases: str) -> None:
        self.assertNotEqual(outcome[0], 0)
        for phrase in phrases:
            self.assertIn(phrase, "\n".join(outcome[1]))


class WithoutPmixTest(Case):
    def test_a_lone_process_is_a_job_of_one(self) -> None:
        self.assertEqual(run(JOB_RANK), (0, ["0 of 1 on cpu: 1"]))

    def test_other_launchers_are_refused(self) -> None:
        self.assert_refused(run(JOB_RANK, SLURM_STEP_NUM_TASKS="4"), "one of 4", "--mpi=pmix")
        self.assert_refused(run(JOB_RANK, PMI_SIZE="2"), "PMI_SIZE", "a store")
        under_srun = {"PMIX_RANK": "0", "TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "8"}
        self.assert_refused(run(JOB_RANK, **under_srun), "WORLD_SIZE", "a store")

    def test_a_missing_library_says_what_to_install(self) -> None:
        outcome = run(JOB_RANK, PMIX_RANK="0", COTERIE_PMIX_LIBRARY="/no/libpmix.so.2")
        self.assert_refused(outcome, "/no/libpmix.so.2", "libpmix2", "pmix_library")


@unittest.skipUnless(MPIRUN, "Open MPI is not installed")
class MpirunTest(Case):
    def test_one_machine(self) -> None:
        expected = [f"{rank} of 3 on cpu: 6" for rank in range(3)]
        self.assertEqual(mpirun("-n", "3", JOB_RANK, "more"), (0, expected))

    @unittest.skipUnless(HAS_MACHINES, "there are no network namespaces")
    def test_two_machines(self) -> None:
        expected = [f"{rank} of 3 on cpu_machines: 6" for rank in range(3)]
        hosts = "10.77.0.1:1,10.77.0.2:2"
        self.assertEqual(mpirun("--host", hosts, "-n", "3", JOB_RANK, "more"), (0, expected))

    @unittest.skipUnless(HAS_MACHINES, "there are no network namespaces")
    def test_the_command_needs_no_folder(self) -> None:
        hosts = "10.77.0.1,10.77.0.2"
        status, lines = mpirun("--host", hosts, COTERIE, "check", "--max-bytes=512K")
        self.assertEqual(status, 0, lines)
        self.assertIn("cpu_machines", "".join(lines))

    def test_one_machine_needs_no_ucx(self) -> None:
        self.assertEqual(mpirun("-n", "2", JOB_RANK, COTERIE_UCX_LIBRARY="/no/libucp.so.0")[0], 0)

    def test_a_store_of_the_client_is_used(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            unchanged = Path(folder).stat().st_mtime_ns
            self.assertEqual(mpirun("-n", "2", JOB_RANK, COTERIE_STORE_DIRECTORY=folder)[0], 0)
            self.assertNotEqual(Path(folder).stat().st_mtime_ns, unchanged)

    @unittest.skipUnless(HAS_MACHINES, "there are no network namespaces")
    def test_a_store_that_cannot_be_served_says_why(self) -> None:
        for setting, phrase in (
            ("COTERIE_NETWORK_INTERFACE=none0", '"none0"'),
            ("COTERIE_UCX_LIBRARY=/no/libucp.so.0", "libucx0"),
        ):
            outcome = mpirun("--host", "10.77.0.1,10.77.0.2", "-x", setting, JOB_RANK)
            self.assert_refused(outcome, "cannot open the job's store", phrase)

    def test_a_late_rank_meets_the_deadline(self) -> None:
        outcome = mpirun("-n", "2", JOB_RANK, "late", COTERIE_TIMEOUT="1s")
        self.assert_refused(outcome, "this rank waited 1s")


if __name__ == "__main__":
    unittest.main()
