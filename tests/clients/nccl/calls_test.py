"""A program that knows only NCCL gets right results through the drop-in."""

import unittest

from drop_in import DropInTest, call_counts

COMMUNICATORS = "split shrink non_blocking"
SHARED_GPU = {"FAKE_CUDA_DEVICES": "1", "FAKE_NCCL_REFUSE": "1"}


class ServedTest(DropInTest):
    def test_threads(self) -> None:
        self.check_served("threads 3 collectives reductions groups streams graphs bad_arguments")

    def test_processes(self) -> None:
        self.check_served(f"processes 3 collectives windows {COMMUNICATORS}")

    def test_a_group_whose_transfers_overlap_on_one_rank_only(self) -> None:
        self.check_served("threads 2 uneven_overlap", COTERIE_BACKEND="nccl")

    def test_a_simulated_group_ends_even_if_nccl_cannot_simulate(self) -> None:
        self.check_served("threads 1 simulated_group")

    def test_a_lone_rank(self) -> None:
        self.check_served("threads 1 collectives")

    def test_ranks_that_share_a_gpu_which_nccl_refuses(self) -> None:
        self.check_served(f"processes 3 classic windows {COMMUNICATORS}", **SHARED_GPU)

    def test_machines_meet_through_the_id_alone(self) -> None:
        self.check_served(f"machines 3 classic windows {COMMUNICATORS}")

    def test_machines_exchange_values_that_take_several_rounds(self) -> None:
        # The machines' names are among the values.
        self.check_served("machines 3 classic", COTERIE_MACHINE_NAME="long" * 1000)

    def test_one_thread_drives_every_gpu(self) -> None:
        self.check_served("one-thread 3 split")

    def test_one_thread_drives_ranks_that_share_a_gpu(self) -> None:
        self.check_served("one-thread 2", **SHARED_GPU)

    def test_one_thread_drives_ranks_whose_launches_wait_for_each_other(self) -> None:
        self.check_served("one-thread 3", COTERIE_BACKEND="nccl", FAKE_NCCL_SLOW_CONNECT="1")

    def test_reproducible_gives_the_same_bits_at_any_size(self) -> None:
        # The fake NCCL adds in another order, so the scenario fails without the option.
        self.run_client("threads 3 rank_order", 2, COTERIE_BACKEND="nccl")
        self.check_served("threads 3 rank_order", COTERIE_BACKEND="nccl", COTERIE_REPRODUCIBLE="1")


class FallbackTest(DropInTest):
    def check_fallback(self, arguments: str, reason: str, **variables: str) -> None:
        outcome = self.run_client(arguments, 0, **variables)
        counts = call_counts(outcome)
        self.assertEqual(len(counts), 3, outcome.stderr)
        for served, forwarded in counts:
            self.assertTrue(served == 0 and forwarded > 0, outcome.stderr)
        warnings = [line for line in outcome.stderr.splitlines() if "use NCCL alone" in line]
        self.assertEqual(len(warnings), 1, outcome.stderr)
        self.assertIn(reason, warnings[0])

    def test_all_ranks_use_nccl_and_say_so_once(self) -> None:
        self.check_fallback("processes 3 classic classic", "is host", COTERIE_BACKEND="host")

    def test_their_communicators_can_be_split_and_shrunk(self) -> None:
        outcome = self.run_client(f"threads 3 {COMMUNICATORS}", COTERIE_BACKEND="host")
        self.assertEqual(call_counts(outcome)[0][0], 0)

    def test_a_clique_that_cannot_form_falls_back(self) -> None:
        self.check_fallback("machines 3 classic", "machine", COTERIE_BACKEND="peer")

    def test_there_is_no_fallback_that_would_ignore_the_variables(self) -> None:
        for variables in (
            {"COTERIE_BACKEND": "host", "COTERIE_REPRODUCIBLE": " Yes"},
            {"COTERIE_TIMEOUT": "soon"},
        ):
            outcome = self.run_client("threads 2 classic", 2, **variables)
            self.assertIn("NCCL would not obey", outcome.stderr)

    def test_a_refusal_of_nccl_stands_if_no_gpu_is_shared(self) -> None:
        outcome = self.run_client("threads 2 classic", 2, FAKE_NCCL_REFUSE="1")
        self.assertIn("NCCL failed in ncclCommInitRank", outcome.stderr)


if __name__ == "__main__":
    unittest.main()
