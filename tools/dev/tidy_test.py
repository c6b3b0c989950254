"""clang-tidy must reach every header, and report each finding once."""

import tempfile
import unittest
from pathlib import Path
from unittest import mock

import tidy


class TidyTest(unittest.TestCase):
    def test_header_that_nothing_includes_is_checked_alone(self):
        texts = {
            "core/sum.cc": '#include "core/sum.h"\n',
            "core/sum.h": '#include "coterie/coterie.h"\n',
            "c_api/coterie/coterie.h": "",
            "kernels/sum.h": "",
        }
        with tempfile.TemporaryDirectory() as root, mock.patch.object(tidy, "ROOT", Path(root)):
            for name, text in texts.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(text)
            units = tidy.translation_units([Path(name) for name in texts])
        self.assertEqual(units, [Path("core/sum.cc"), Path("kernels/sum.h")])

    def test_finding_in_a_joined_file_names_its_source(self):
        with tempfile.TemporaryDirectory() as root:
            first, second, joined = (Path(root, name) for name in ("a.cc", "b.cc", "joined3.cc"))
            first.write_text("int a;\nint b;\n")
            second.write_text("int c;\nint Wrong;\n")
            joined.write_text(tidy.join([first, second]))
            line = joined.read_text().splitlines().index("int Wrong;") + 1
            finding = f":5: error: (lambda at {joined}:1:1)"
            self.assertEqual(tidy.locate(f"{joined}:{line}{finding}"), f"{second}:2{finding}")

    def test_finding_in_a_header_is_reported_once(self):
        shared = "sum.h:3:1: error: bad name\n  3 | int X;\nsum.h:1:1: note: from here\n"
        own = "b.cc:9:2: error: used after move\n"
        outputs = [f"12 warnings generated.\n{shared}", f"7 warnings generated.\n{shared}{own}"]
        self.assertEqual(tidy.distinct_findings(outputs), [shared, own])


if __name__ == "__main__":
    unittest.main()
