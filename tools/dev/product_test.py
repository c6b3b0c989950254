"""`./dev example` must find every example, and nothing else."""

import unittest
from pathlib import Path
from unittest import mock

import product
from shell import DevError


class FindExampleTest(unittest.TestCase):
    def setUp(self):
        self.tree = mock.Mock(path=Path("/build"))
        self.tree.introspect.return_value = [
            {"type": "executable", "filename": ["/build/clients/examples/sum"]},
            {"type": "executable", "filename": ["/build/clients/examples/gather"]},
            {"type": "custom", "filename": ["/build/clients/examples/sum.fatbin"]},
            {"type": "executable", "filename": ["/build/clients/cli/coterie"]},
        ]

    def test_name_gives_its_program(self):
        self.assertEqual(
            product.find_example(self.tree, "sum"), Path("/build/clients/examples/sum")
        )

    def test_wrong_or_missing_name_lists_the_examples(self):
        for name in ("coterie", None):
            with self.assertRaisesRegex(DevError, "; try gather, sum$"):
                product.find_example(self.tree, name)


if __name__ == "__main__":
    unittest.main()
