"""The suites around PyTorch that take too long for CI, and so run only when they are named."""

from collections.abc import Callable

import frameworks
import results
from build_tree import BuildTree
from shell import ROOT, say

# The oldest release that Coterie supports, the first with Python backends, and the newest.
_VERSIONS = ("2.11.0", frameworks.TORCH, "2.16.0")
_TESTS = ROOT / "tests/clients"


def _test_like_gloo(tree: BuildTree, tally: results.Tally) -> None:
    frameworks.test(tree, tally, [_TESTS / "torch_distributed"])


def _test_hugging_face(tree: BuildTree, tally: results.Tally) -> None:
    frameworks.test(tree, tally, [_TESTS / "python/huggingface_suite.py"])


def _test_versions(tree: BuildTree, tally: results.Tally) -> None:
    others = [_TESTS / f"python/test_{name}.py" for name in ("idle", "lazy_tensors", "rms_norm")]
    files = [*sorted(_TESTS.glob("python/test_torch_*.py")), *others]
    if frameworks.named_python():
        say("COTERIE_TEST_PYTHON is set, so only its torch is tested")
        frameworks.test(tree, tally, files)
        return
    for version in _VERSIONS:
        with tally.stage(f"torch {version}"):
            frameworks.test(tree, tally, [f"--junit-prefix=torch-{version}", *files], version)


SUITES: dict[str, Callable[[BuildTree, results.Tally], None]] = {
    "torch-distributed": _test_like_gloo,
    "torch-versions": _test_versions,
    "huggingface": _test_hugging_face,
}
