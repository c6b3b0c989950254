import unittest

from bench_report import Row
from bench_targets import describe


def pair(op, ours_us, theirs_us, size=1024, ranks=2):
    times = {"coterie": ours_us, "baseline": theirs_us}
    return [Row(op, "f32", ranks, size, "ordinary", name, us) for name, us in times.items()]


class BenchTargetsTest(unittest.TestCase):
    def test_a_cost_must_be_low_and_a_speed_high_at_every_size(self):
        rows = pair("overhead", 6, 4) + pair("async_overhead", 16, 4)
        rows += pair("round_trip", 1, 50, 8) + pair("round_trip", 10, 19, 4096)
        rows += pair("host_time", 1, 9, ranks=4) + pair("async_host_time", -1, 9)
        rows += pair("decode", 20_000, 50_000)
        expected = [
            r"1\.50x +at most 2x +1\.2x  met$",
            r"4\.00x +at most 3x +1\.5x  MISSED$",
            r"1\.90x +at least 2x +5x  MISSED, at the worst size, 4 KiB$",
            r"at least 1\.5x +2x  not measured$",
            r"too noisy to tell$",
            r"2\.50x +at least 2x +3x  met, 50\.0 against 20\.0 tokens per second$",
        ]
        for line, pattern in zip(list(describe(rows))[1:], expected, strict=True):
            self.assertRegex(line, pattern)


if __name__ == "__main__":
    unittest.main()
