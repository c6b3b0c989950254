"""Installs COTERIE_TEST_WHEEL, and then the repository, each into a new environment.

The environments see the torch and JAX of the interpreter COTERIE_TEST_PYTHON. One more is made by
COTERIE_TEST_OLDEST_PYTHON, which has no stable ABI for the extension to use.
"""

import os
import shutil
import sys
import unittest
from pathlib import Path

from outside import EXAMPLES, ROOT, OutsideTest


class PipTest(OutsideTest):
    def check(self, requirement):
        with_torch = os.environ["COTERIE_TEST_PYTHON"]
        python = self.folder / "v/bin/python"
        self.output_of(with_torch, "-m", "venv", "v")
        where = "import sysconfig; print(sysconfig.get_path('purelib'))"
        link = Path(self.output_of(python, "-c", where), "torch.pth")
        link.write_text(self.output_of(with_torch, "-c", where))
        self.output_of(python, "-m", "pip", "install", requirement)
        found = self.output_of(python, "-c", "import coterie; print(coterie.__file__)")
        self.assertTrue(found.startswith(str(self.folder)), found)

        command = self.folder / "v/bin/coterie"
        self.check_bench(command)
        self.output_of(command, "check", "--max-bytes=64K")
        self.check_exec(command)
        self.check_two_machines(command)
        for name in ("train_jax.py", "sharded_jax.py"):
            self.assertIn("loss", self.output_of(python, shutil.copy(EXAMPLES / name, self.folder)))
        script = shutil.copy(EXAMPLES / "train_torch.py", self.folder)
        torchrun = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        self.assertIn("loss", self.output_of(*torchrun, "--nproc-per-node=2", script))

    def check_two_machines(self, command):
        """The names set the machines apart where namespaces cannot be made."""
        job = """for rank in 0 1; do
            ${COTERIE_TEST_NAMESPACES:+ip netns exec 10.77.0.$((rank + 1))} \\
                env COTERIE_MACHINE_NAME=$rank RANK=$rank WORLD_SIZE=2 "$@" &
            ids[rank]=$!
        done
        wait ${ids[0]} && wait ${ids[1]}"""
        machines = [sys.executable, ROOT / "tests/support/machines.py", "--count=2"]
        bench = [command, "bench", "--backend=host", "--json", "--max-bytes=1M"]
        rows = self.output_of(
            *machines, "bash", "-c", job, "bash", *bench, COTERIE_STORE_DIRECTORY=str(self.folder)
        )
        self.assertIn('"algorithm":"network/', rows)

    def test_the_wheel(self):
        self.check(os.environ["COTERIE_TEST_WHEEL"])

    def test_the_repository(self):
        self.check(f"git+{ROOT.as_uri()}")

    def test_the_repository_on_the_oldest_python(self):
        self.output_of(os.environ["COTERIE_TEST_OLDEST_PYTHON"], "-m", "venv", "v")
        python = self.folder / "v/bin/python"
        self.assertIn("3.10.", self.output_of(python, "--version"))
        # The GPU backends are the same for every Python, and take most of the time to build.
        flag = "--config-settings=setup-args=-Dcuda=disabled"
        self.output_of(python, "-m", "pip", "install", "numpy", "protobuf", "pytest")
        self.output_of(python, "-m", "pip", "install", flag, f"git+{ROOT.as_uri()}")

        self.check_bench(self.folder / "v/bin/coterie")
        names = ("collectives", "handles", "streams")
        tests = [ROOT / f"tests/clients/python/test_{name}.py" for name in names]
        self.output_of(python, "-m", "pytest", "-p", "no:cacheprovider", *tests)


if __name__ == "__main__":
    unittest.main()
