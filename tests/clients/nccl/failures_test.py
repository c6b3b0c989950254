"""Failures reach a program through NCCL's API, and their outputs do not."""

import os
import unittest
from pathlib import Path

from drop_in import DropInTest


class FailureTest(DropInTest):
    def test_different_calls_hold_the_stream_until_the_abort(self) -> None:
        self.run_client("processes 2 mismatch")

    def test_windows_are_symmetric_memory(self) -> None:
        self.run_client("threads 2 window_offsets")

    def test_a_killed_rank_is_named_and_the_others_shrink(self) -> None:
        self.run_client("processes 3 death")

    def test_abort_and_revoke_end_a_call_but_an_idle_abort_harms_nobody(self) -> None:
        self.run_client("processes 2 abort revoke idle_abort aborted_creation")

    def test_a_finalized_rank_does_not_wait_for_the_others_to_destroy(self) -> None:
        self.run_client("processes 2 lone_destroy", FAKE_NCCL_END_MEETS="1")

    def test_an_abort_ends_a_kernel_of_the_real_nccl(self) -> None:
        self.run_client("processes 2 aborted_signal_wait", FAKE_CUDA_BLOCKING_FREE="1")

    def test_a_late_rank_is_named(self) -> None:
        variables = {"COTERIE_TIMEOUT": "3s", "FAKE_NCCL_VERSION": "23203"}
        outcome = self.run_client("processes 2 late_rank", 0, **variables)
        self.assertIn("rank 1 did not arrive", outcome.stdout)

    def test_a_late_rank_on_another_machine_is_named_through_a_shared_folder(self) -> None:
        variables = {"COTERIE_TIMEOUT": "3s", "COTERIE_STORE_DIRECTORY": str(self.scratch)}
        outcome = self.run_client("machines 2 late_rank", 0, **variables)
        self.assertIn("rank 1 did not arrive", outcome.stdout)

    def test_the_deadline_holds_across_machines_without_a_folder(self) -> None:
        # This NCCL has no ncclTimeout, so the client expects another code.
        self.run_client("machines 2 late_rank", COTERIE_TIMEOUT="3s", FAKE_NCCL_VERSION="22809")

    def test_a_rank_that_never_initializes_is_named(self) -> None:
        self.run_client("processes 3 absent_rank", COTERIE_TIMEOUT="3s")

    def test_a_program_that_never_aborts_does_not_get_the_output(self) -> None:
        outcome = self.run_client("processes 2 no_abort", 1, COTERIE_TIMEOUT="3s")
        self.assertEqual(outcome.stdout, "")
        self.assertIn("ranks disagree", outcome.stderr)
        self.assertIn("ending the process", outcome.stderr)

    def test_the_file_that_a_killed_creation_has_left_is_removed_once_it_is_old(self) -> None:
        if not os.access("/dev/shm", os.W_OK):
            self.skipTest("this machine has no /dev/shm")
        old, new = (Path(f"/dev/shm/coterie-nccl-1-{os.geteuid()}-{os.getpid()}{n}") for n in "ab")
        for path in (old, new):
            path.touch()
            self.addCleanup(path.unlink, missing_ok=True)
        os.utime(old, (0, 0))
        self.run_client("threads 1 classic")
        self.assertEqual((old.exists(), new.exists()), (False, True))


if __name__ == "__main__":
    unittest.main()
