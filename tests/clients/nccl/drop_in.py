"""Runs programs under `coterie exec` on the emulated GPUs, and reads what the drop-in logs."""

import os
import re
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

CLIENT = Path(os.environ["COTERIE_TEST_CLIENT"])
COMMAND = Path(os.environ["COTERIE_TEST_COMMAND"])
DROP_IN = Path(os.environ["COTERIE_TEST_DROP_IN"])
FAKES = Path(os.environ["COTERIE_TEST_FAKES"])

Outcome = subprocess.CompletedProcess[str]


def call_counts(outcome: Outcome) -> list[tuple[int, int]]:
    """For each process, the calls that went through Coterie, and those that went to NCCL."""
    found = re.findall(r"(\d+) calls went through Coterie, and (\d+) straight", outcome.stderr)
    return [(int(served), int(forwarded)) for served, forwarded in found]


class DropInTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def run_program(
        self, words: Sequence[str | Path], status: int = 0, **variables: str
    ) -> Outcome:
        """The machine has three GPUs, unless `variables` say otherwise."""
        defaults = {
            "COTERIE_LOG_LEVEL": "info",
            "COTERIE_TIMEOUT": "60s",
            "FAKE_CUDA_DEVICES": "3",
            "TMPDIR": str(self.scratch),
        }
        outcome = subprocess.run(
            words,
            env={**os.environ, **defaults, **variables},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual(outcome.returncode, status, outcome.stdout + outcome.stderr)
        return outcome

    def run_client(self, arguments: str, status: int = 0, **variables: str) -> Outcome:
        words: list[str | Path] = [COMMAND, "exec", "--", CLIENT, *arguments.split()]
        return self.run_program(words, status, **variables)

    def check_served(self, arguments: str, **variables: str) -> Outcome:
        """Runs the client, all of whose calls must go through Coterie."""
        outcome = self.run_client(arguments, 0, **variables)
        counts = call_counts(outcome)
        self.assertTrue(counts, outcome.stderr)
        for served, forwarded in counts:
            self.assertTrue(served > 0 and forwarded == 0, outcome.stderr)
        return outcome
