import unittest
from dataclasses import replace

from bench_report import Row, describe, merge, parse, tables
from shell import DevError


def row(library, time_us, size=1024, buffers="ordinary"):
    return Row("all_reduce", "f32", 2, size, buffers, library, time_us, rewrite_us=1)


class BenchReportTest(unittest.TestCase):
    def test_a_ratio_is_from_the_run_of_the_faster_baseline(self):
        first = [row("coterie", 1), row("openmpi", 9), row("coterie", 3, 8), row("openmpi", 6, 8)]
        second = [row("coterie", 2), row("mpich", 8), row("coterie", 1, 8), row("mpich", 7, 8)]
        (table,) = tables(merge([first, second]))
        self.assertEqual(
            [(d.theirs.library, d.ratio) for d in table], [("openmpi", 2), ("mpich", 4)]
        )

    def test_a_baseline_keeps_only_its_best_setting(self):
        runs = [[row("coterie", 1), row("openmpi", 9)], [row("coterie", 2), row("openmpi", 4)]]
        self.assertEqual(merge(runs), runs[1])

    def test_only_symmetric_buffers_meet_the_baselines_windows(self):
        rows = [row("coterie", 1), row("nccl", 5)]
        rows += [row("coterie", 1, buffers="symmetric"), row("nccl", 3, buffers="symmetric")]
        self.assertEqual([table[0].ratio for table in tables(rows)], [5, 3])
        rows[1] = row("nccl", 2)
        self.assertEqual([table[0].ratio for table in tables(rows)], [2, 2])

    def test_the_mean_is_geometric_and_starts_at_a_kibibyte_on_a_gpu(self):
        rows = [row("coterie", 1, size) for size in (8, 1024, 2048)]
        rows += [row("nccl", 0.1, 8), row("nccl", 1, 1024), row("nccl", 49, 2048)]
        self.assertRegex(list(describe(rows))[-1], r"ordinary +7\.00x +5\.00x +1\.00x at 1 KiB$")

    def test_a_baseline_counts_only_with_the_same_blocks(self):
        rows = [replace(each, blocks=8) for each in (row("coterie", 2), row("nccl", 6))]
        rows += [row("coterie", 1), row("nccl", 2)]
        self.assertEqual(
            [(table[0].title, table[0].ratio) for table in tables(rows)],
            [
                ("all_reduce, f32, 2 ranks, 8 blocks, ordinary", 3),
                ("all_reduce, f32, 2 ranks, ordinary", 2),
            ],
        )

    def test_a_launch_through_nccl_is_set_beside_a_direct_call_and_a_bare_kernel(self):
        times = {"bare": 4, "peer": 5, "direct": 6, "nccl": 11}
        rows = [replace(row("", us), op="launch", detail=name) for name, us in times.items()]
        self.assertRegex(list(describe(rows))[-1], r"1\.25 of that; .* 1\.10 of NCCL plus")

    def test_a_line_that_is_no_result_is_named(self):
        for line in ("{", "[]", '{"op": "all_reduce"}'):
            with self.assertRaisesRegex(DevError, "line 2 "):
                parse("\r\n" + line)


if __name__ == "__main__":
    unittest.main()
