"""Runs the tutorial's commands in their order, and compares what they print with the page.

Ranks print at the same time, so the order of lines does not count. In the page, "..." stands for
any text. The step on graphs runs on the emulated GPU.
"""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PAGE = (REPOSITORY / "docs/tutorial.md").read_text("utf-8")

# Everything is built already, so `./dev` has only to run an example.
DEV = """#!/bin/sh
[ "$1" = build ] && exit
[ "$1" = example ] || exit 2
program=$COTERIE_TEST_EXAMPLES/$2
shift 2
COTERIE_PLUGIN=$PWD/build/libcoterie.so exec "$program" "$@"
"""
END_OF_BLOCK = "end of block, status"
# The plugin's warnings, and the step that a death may or may not interrupt.
IGNORED = ("coterie: ", "step 3: ")


def make_checkout(folder):
    for name in ("c_api", "clients"):
        (folder / name).symlink_to(REPOSITORY / name)
    (folder / "build").mkdir()
    (folder / "build/libcoterie.so").symlink_to(os.environ["COTERIE_PLUGIN"])
    (folder / "dev").write_text(DEV)
    (folder / "dev").chmod(0o755)


def run_in_one_shell(blocks):
    """Gives each block's output and exit status."""
    script = "".join(
        "".join(re.findall(r"(?m)^\$ (.*\n)", block)) + f'echo "{END_OF_BLOCK} $?"\n'
        for block in blocks
    )
    with tempfile.TemporaryDirectory() as folder:
        make_checkout(Path(folder))
        output = subprocess.check_output(
            ["sh", "-c", f"unset COTERIE_PLUGIN\n{script}"],
            cwd=folder,
            stderr=subprocess.STDOUT,
            text=True,
        )
    return re.findall(rf"(?s)(.*?){END_OF_BLOCK} (\d+)\n", output)


class TutorialTest(unittest.TestCase):
    def test_each_step_prints_what_the_page_shows(self):
        blocks = re.findall(r"(?ms)^```console\n(.*?)^```$", PAGE)
        self.assertGreaterEqual(len(blocks), len(re.findall(r"(?m)^## \d", PAGE)))
        if os.environ["COTERIE_TEST_WITH_CUDA"] == "0":
            print("leaving out the step on graphs, since this build has no GPU backends")
            blocks = [block for block in blocks if "tutorial graphs" not in block]
        for block, (output, status) in zip(blocks, run_in_one_shell(blocks), strict=True):
            with self.subTest(block):
                shown = sorted(
                    line for line in block.splitlines() if not line.startswith(("$ ", *IGNORED))
                )
                printed = sorted(s for s in output.splitlines() if not s.startswith(IGNORED))
                pattern = re.escape("\n".join(shown)).replace(re.escape("..."), ".*")
                self.assertRegex("\n".join(printed), rf"\A{pattern}\Z")
                self.assertEqual(status != "0", "did not arrive" in block)


if __name__ == "__main__":
    unittest.main()
