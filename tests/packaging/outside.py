"""Runs commands as a user does who has only what was installed."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "clients/examples"


class OutsideTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def output_of(self, *command, **variables):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("COTERIE_", "PYTHON", "LD_"))
        }
        process = subprocess.run(
            command,
            cwd=self.folder,
            env=inherited | variables,
            capture_output=True,
            text=True,
            check=False,
            timeout=3600,  # pip builds all of the plugin.
        )
        self.assertEqual(process.returncode, 0, f"{command}\n{process.stdout}{process.stderr}")
        return process.stdout.strip()

    def check_bench(self, command):
        self.assertIn('"wrong":0', self.output_of(command, "bench", "--json", "--max-bytes=8"))

    def check_exec(self, command):
        if "built without the CUDA Toolkit" in self.output_of(command, "info"):
            self.skipTest("a build without CUDA has no drop-in")
        loaded = self.output_of(command, "exec", "cat", "/proc/self/maps")
        self.assertIn("/lib/coterie-nccl/libnccl.so.2", loaded)
