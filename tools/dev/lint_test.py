"""Lint must reach every header, and report each finding once."""

import tempfile
import unittest
from pathlib import Path
from unittest import mock

import lint


class LintTest(unittest.TestCase):
    def test_header_that_nothing_includes_is_checked_alone(self):
        texts = {
            "core/sum.cc": '#include "core/sum.h"\n',
            "core/sum.h": '#include "coterie/coterie.h"\n',
            "c_api/coterie/coterie.h": "",
            "kernels/sum.h": "",
        }
        with tempfile.TemporaryDirectory() as root, mock.patch.object(lint, "ROOT", Path(root)):
            for name, text in texts.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(text)
            units = lint.translation_units([Path(name) for name in texts])
        self.assertEqual(units, [Path("core/sum.cc"), Path("kernels/sum.h")])

    def test_finding_in_a_header_is_reported_once(self):
        shared = "sum.h:3:1: error: bad name\n  3 | int X;\nsum.h:1:1: note: from here\n"
        own = "b.cc:9:2: error: used after move\n"
        outputs = [f"12 warnings generated.\n{shared}", f"7 warnings generated.\n{shared}{own}"]
        self.assertEqual(lint.distinct_findings(outputs), [shared, own])


if __name__ == "__main__":
    unittest.main()
