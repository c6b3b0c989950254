"""The verdicts of `./dev bench network`."""

import unittest

import bench_network
from bench_report import Row


def verdict(op: str, ranks: int, *ratios: float) -> str:
    rows = [
        Row(op, "f32", ranks, size, "ordinary", library, time_us)
        for size, ratio in enumerate(ratios)
        for library, time_us in (("coterie", 1), ("other", ratio))
    ]
    return "".join(line.split("x  ")[-1] for line in list(bench_network.describe(rows))[1:])


class TargetsTest(unittest.TestCase):
    def test_the_mean_decides(self) -> None:
        self.assertEqual(verdict("all_reduce", 2, 0.8, 1.5), "met")
        self.assertEqual(verdict("all_reduce", 8, 0.8, 1.5), "MISSED")
        self.assertEqual(verdict("torch_gather", 2, 0.5, 4), "met")

    def test_no_all_reduce_may_be_slower_than_gloo(self) -> None:
        self.assertEqual(verdict("torch_all_reduce", 2, 1.1, 9), "met")
        self.assertIn("a size is slower", verdict("torch_all_reduce", 2, 0.9, 9))

    def test_other_cases_have_no_target(self) -> None:
        self.assertEqual(verdict("all_reduce", 4, 1), "")


if __name__ == "__main__":
    unittest.main()
