"""How `./dev example` finds an example, and how `./dev run` chooses a backend."""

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


class ChooseBackendTest(unittest.TestCase):
    def choose(self, driver, **variables):
        report = True, f"backend        host\nlibrary.cuda   {driver}\n"
        with mock.patch("product.capture", return_value=report), mock.patch("product.say"):
            return product.choose_backend(Path("coterie"), variables)

    def test_only_an_old_driver_selects_the_cpu(self):
        old = "no   the NVIDIA driver is too old: this plugin needs one for CUDA 13.0"
        self.assertEqual(self.choose(old), {"COTERIE_BACKEND": "host"})
        self.assertEqual(self.choose(old, COTERIE_BACKEND="cuda"), {})
        self.assertEqual(self.choose("yes  CUDA 13.0 from libcuda.so.1"), {})


if __name__ == "__main__":
    unittest.main()
