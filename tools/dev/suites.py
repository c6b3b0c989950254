"""`./dev test`: the optimized build, its installation, the frameworks, the sanitizers, Arm."""

import json
import os
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import apt
import arm
import frameworks
import packages
import product
import results
from build_tree import BUILD, BuildTree, Settings, file_by_file
from gpu_quick import commands as gpu_quick
from shell import DevError, attempt, output_of, say, succeeds

_SANITIZE = "sanitize"
_ARM = "arm"
_FRAMEWORKS = "frameworks"
_INSTALL = "install"
# It builds the release twice more, so it runs only when named.
_PIP = "pip"
# It needs a real GPU, so it too runs only when named.
_GPU = "gpu"
_STAGES = {_SANITIZE, _ARM, _FRAMEWORKS, _INSTALL, _PIP}
_SANITIZERS = {"asan": "address,undefined", "tsan": "thread"}
_SANITIZER_FLAGS = "-g1 -fno-omit-frame-pointer -fno-sanitize-recover=all"

# One entry of Meson's introspection of tests.
_Test = dict[str, Any]


def run(settings: Settings, suites: Sequence[str]) -> bool:
    """Runs `suites`, or everything, and prints the report. Returns whether all passed."""
    tally = results.Tally()
    with tally.stage("set-up"):
        _run_stages(settings, set(suites), tally)
    print(tally.report())
    return not tally.failures


def _run_stages(settings: Settings, suites: set[str], tally: results.Tally) -> None:
    with_arm = not suites or _ARM in suites
    apt.ensure([arm.CROSS_COMPILER] if with_arm else [])
    tree = BuildTree(settings, tests=True)
    known = _STAGES.union(*map(_suites_of, tree.introspect("tests")))
    if unknown := suites - known:
        names = sorted({*known, gpu_quick.NAME})
        raise DevError(f"no suite {', '.join(sorted(unknown))}; try {', '.join(names)}")

    if _GPU in suites:
        _require_gpu(tree)
    if not suites:
        # Programs that no test runs, such as benchmarks, must still compile.
        product.build(tree, everything=True)
        _run_meson_tests(tree, set(), tally)
    elif plain := suites - _STAGES:
        _run_meson_tests(tree, plain, tally)
    if not suites or _INSTALL in suites:
        with tally.stage(_INSTALL):
            packages.test_install(tree)
            tally.passed += 1
    if _PIP in suites:
        with tally.stage(_PIP):
            packages.test_python_packages(settings)
            tally.passed += 1
    if not suites or _FRAMEWORKS in suites:
        with tally.stage(_FRAMEWORKS):
            frameworks.test(tree, tally)
    if not suites or _SANITIZE in suites:
        for name in _SANITIZERS:
            with tally.stage(name):
                product.build(tree)
                _run_sanitized(settings, name, tree.path / product.PLUGIN, tally)
    if with_arm:
        with tally.stage(_ARM):
            arm.check(file_by_file(settings))
            tally.passed += 1


def _require_gpu(tree: BuildTree) -> None:
    """Without one every case would skip, and the suite would seem to pass."""
    product.build(tree)
    plugin = {"COTERIE_PLUGIN": str(tree.path / product.PLUGIN)}
    info = json.loads(output_of([tree.path / product.COMMAND, "info", "--json"], env=plugin))
    (peer,) = (each for each in info["capabilities"] if each["name"] == "backend.peer")
    if not peer["available"]:
        raise DevError(f"the suite {_GPU} needs a GPU: {peer['detail']}")


def _run_sanitized(settings: Settings, name: str, plain_plugin: Path, tally: results.Tally) -> None:
    say(f"running the suite '{_SANITIZE}' with -fsanitize={_SANITIZERS[name]}")
    options = {
        "b_sanitize": _SANITIZERS[name],
        # The sanitizer's runtime comes with the executable, not with the plugin.
        "b_lundef": "false",
        "b_ndebug": "false",
        "optimization": "1",
        "unity": "on",
        "c_args": _SANITIZER_FLAGS,
        "cpp_args": _SANITIZER_FLAGS,
    }
    tree = BuildTree(
        replace(settings, release=False), tests=True, path=BUILD / name, options=options
    )
    # Before GCC 14, sanitizers crash at start where the kernel randomizes addresses
    # widely. Some containers forbid turning that off.
    fixed_addresses = ["setarch", platform.machine(), "--addr-no-randomize"]
    launcher = fixed_addresses if succeeds([*fixed_addresses, "true"]) else []
    # ThreadSanitizer would not see how a plugin built without it synchronizes.
    if name == "asan":
        launcher = [*launcher, "env", f"COTERIE_TEST_OTHER_BUILD={plain_plugin}"]
    _run_meson_tests(tree, {_SANITIZE}, tally, label=f"[{name}] ", launcher=launcher)


def _run_meson_tests(
    tree: BuildTree,
    suites: set[str],
    tally: results.Tally,
    label: str = "",
    launcher: Sequence[str] = (),
) -> None:
    """Builds and runs the tests of `suites`, or if there are none, all that need no GPU."""
    selected = [
        test
        for test in tree.introspect("tests")
        if (suites & _suites_of(test) if suites else _GPU not in _suites_of(test))
    ]
    if not selected:
        raise DevError("there is no test to run")
    if shared := [name for name, n in Counter(t["name"] for t in selected).items() if n > 1]:
        raise DevError(f"results are filed by name, and tests share these: {', '.join(shared)}")
    if outputs := tree.outputs_needed(selected):
        tree.build(outputs)

    tests = [results.MesonTest.from_introspection(tree.path, test) for test in selected]
    results.forget(tree.path, tests)
    command: list[str | Path] = [*launcher, tree.meson, "test", "-C", tree.path, "--no-rebuild"]
    command += [f"--num-processes={tree.jobs}", *(f"--suite=coterie:{s}" for s in suites)]
    # The user's own options come last, and so win.
    env = {
        variable: f"{default}:{os.environ.get(variable, '')}"
        for variable, default in (
            # GCC 12's sanitizers misread a loaded library's thread-local storage, and crash.
            ("ASAN_OPTIONS", "intercept_tls_get_addr=0"),
            ("UBSAN_OPTIONS", "print_stacktrace=1"),
            ("TSAN_OPTIONS", "halt_on_error=1:intercept_tls_get_addr=0"),
        )
    }
    succeeded = attempt(command, env)
    failures_before = len(tally.failures)
    results.count(tree.path, tests, tally, label)
    if not succeeded and len(tally.failures) == failures_before:
        raise DevError("meson test failed, though none of its tests did")


def _suites_of(test: _Test) -> set[str]:
    """Meson spells a suite "project:suite", and the lack of one "project"."""
    return {suite.partition(":")[2] for suite in test["suite"]} - {""}
