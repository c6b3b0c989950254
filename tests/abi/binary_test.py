"""Checks the plugin as a file: what it exports, what it needs, and its size."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

PLUGIN = os.environ["COTERIE_PLUGIN"]


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True, env={**os.environ, "LC_ALL": "C"})


def dynamic_symbols(which: str) -> list[str]:
    listing = output_of("nm", "--dynamic", "--format=posix", which, PLUGIN)
    return [re.split("[ @]", line)[0] for line in listing.splitlines()]


class BinaryTest(unittest.TestCase):
    def test_exports_only_the_entry_point(self) -> None:
        self.assertEqual(dynamic_symbols("--defined-only"), ["GetCoterieApi"])

    def test_is_not_linked_to_cuda_or_nccl(self) -> None:
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", PLUGIN))
        self.assertIn("libc.so.6", needed)
        self.assertEqual([name for name in needed if re.match("lib(cuda|nccl|nv)", name)], [])

        imports = dynamic_symbols("--undefined-only")
        self.assertEqual([name for name in imports if re.match("_*(cu|cuda|nccl)[A-Z]", name)], [])

    def test_is_at_most_20_mib_stripped(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            stripped = Path(folder) / "stripped.so"
            output_of("strip", "-o", str(stripped), PLUGIN)
            self.assertLessEqual(stripped.stat().st_size, 20 * 2**20)


if __name__ == "__main__":
    unittest.main()
