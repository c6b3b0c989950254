"""`./dev soak`: the chaos test, for many more rounds than CI plays."""

import secrets

from build_tree import BuildTree, Settings
from shell import DevError, attempt


def run(settings: Settings, backend: str, rounds: int, seed: int | None) -> bool:
    """Returns whether every round went well."""
    tree = BuildTree(settings, tests=True)
    # The test would be skipped, and a soak of no rounds must not pass.
    if backend not in ("host", "network") and not tree.has_gpu_backends:
        raise DevError(f"the backend {backend} is not built; try ./dev --cuda soak")
    (test,) = (test for test in tree.introspect("tests") if test["name"] == f"chaos_{backend}")
    tree.build(tree.outputs_needed([test]))
    variables = {
        **test["env"],
        "COTERIE_CHAOS_ROUNDS": str(rounds),
        "COTERIE_CHAOS_SEED": str(seed or 1 + secrets.randbits(48)),
    }
    command = [word for word in test["cmd"] if not word.startswith("--gtest_filter=")]
    return attempt([*command, f"--gtest_filter=Each/Chaos.*/{backend}"], variables)
