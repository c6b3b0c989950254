"""`./dev test`: the optimized build, its installation, the frameworks, the sanitizers, Arm."""

import json
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import apt
import arm
import frameworks
import packages
import product
import results
import torch_suites
import wheels
from build_tree import BUILD, BuildTree, Settings, file_by_file
from gpu_quick import commands as gpu_quick
from meson_tests import GPU, Selection, known_suites
from shell import DevError, capture, in_background, output_of, succeeds, timed

_SANITIZE = "sanitize"
_ARM = "arm"
_FRAMEWORKS = "frameworks"
_INSTALL = "install"
# It builds the release twice more, so it runs only when named.
_PIP = "pip"
_DEFAULT_STAGES = {_SANITIZE, _ARM, _FRAMEWORKS, _INSTALL}
_STAGES = {*_DEFAULT_STAGES, _PIP, *torch_suites.SUITES}
_SANITIZERS = {"asan": "address,undefined", "tsan": "thread"}
_SANITIZER_FLAGS = (
    "-g1 -fno-omit-frame-pointer -fno-sanitize-recover=all "
    # Clang objects to what GCC 12's own library calls. The plain build keeps the warning.
    "-Wno-deprecated-declarations"
)
# It instruments code in under half of GCC's time. GCC stands in where apt lacks it.
_CLANG = "22"
# The suite `machines` tries this release as well as the system's.
_CURRENT_UCX = "1.22.0"

_Stage = Callable[[results.Tally], None]


def run(settings: Settings, suites: Sequence[str]) -> bool:
    """Runs `suites`, or everything, and prints the report. Returns whether all passed."""
    tally = results.Tally()
    with tally.stage("set-up"):
        _run_stages(settings, set(suites), tally)
    print(tally.report())
    return not tally.failures


def _run_stages(settings: Settings, suites: set[str], tally: results.Tally) -> None:
    stages = suites & _STAGES if suites else _DEFAULT_STAGES
    apt.ensure([arm.CROSS_COMPILER] if _ARM in stages else [])
    tree = BuildTree(settings, tests=True)
    known = _STAGES | known_suites(tree)
    if unknown := suites - known:
        names = sorted({*known, gpu_quick.NAME})
        raise DevError(f"no suite {', '.join(sorted(unknown))}; try {', '.join(names)}")
    if GPU in suites:
        _require_gpu(tree)
    if "machines" in suites:
        ucx = wheels.install_apart("libucx-cu12", _CURRENT_UCX) / "libucx/lib/libucp.so.0"
        os.environ["COTERIE_TEST_CURRENT_UCX"] = str(ucx)

    plain = Selection(tree, suites - _STAGES) if not suites or suites - _STAGES else None
    if plain:
        downloads = [frameworks.python] if _FRAMEWORKS in stages else []
        with timed("building the tests"), in_background(*downloads):
            product.build(tree)
            plain.build()
        plain.run_busy(tally)

    sanitized = {}
    for name in _SANITIZERS if _SANITIZE in stages else ():
        with tally.stage(name):
            product.build(tree)
            # Unless its suite is named, AddressSanitizer tries the build without GPU backends.
            own = settings if suites or name != "asan" else replace(settings, cuda=False)
            sanitized[name] = _sanitized_tests(own, name, tree.path / product.PLUGIN)

    # Tests that wait, and the frameworks' tests, leave cores idle. The compilers fill that time.
    builds = [["nice", *each.tree.build_command(each.outputs())] for each in sanitized.values()]
    with (
        timed("the waiting tests and the packages, and the builds beside them"),
        in_background(*(partial(capture, build) for build in builds)),
    ):
        if plain:
            plain.run_waiting(tally)
        _run_package_stages(settings, tree, stages, tally)

    last_stages: dict[str, _Stage] = {}
    for name, tests in sanitized.items():
        with tally.stage(name):
            tests.build()
            last_stages[name] = tests.run_waiting
            tests.run_busy(tally)
    if _ARM in stages:
        last_stages[_ARM] = partial(_check_arm, settings)
    with timed("the sanitizers' waiting tests, and Arm beside them"), ThreadPoolExecutor() as pool:
        for counted in pool.map(_run_apart, last_stages, last_stages.values()):
            tally.add(counted)


def _run_apart(name: str, stage: _Stage) -> results.Tally:
    """Gives the stage a tally of its own, so that it can run beside others."""
    tally = results.Tally()
    with tally.stage(name):
        stage(tally)
    return tally


def _check_arm(settings: Settings, tally: results.Tally) -> None:
    arm.check(file_by_file(settings))
    tally.passed += 1


def _run_package_stages(
    settings: Settings, tree: BuildTree, stages: set[str], tally: results.Tally
) -> None:
    if _INSTALL in stages:
        with tally.stage(_INSTALL), timed(_INSTALL):
            packages.test_install(tree)
            tally.passed += 1
    if _PIP in stages:
        with tally.stage(_PIP), timed(_PIP):
            packages.test_python_packages(settings)
            tally.passed += 1
    if _FRAMEWORKS in stages:
        with tally.stage(_FRAMEWORKS), timed(_FRAMEWORKS):
            frameworks.test(tree, tally)
    for name in sorted(stages & torch_suites.SUITES.keys()):
        with tally.stage(name), timed(name):
            torch_suites.SUITES[name](tree, tally)


def _require_gpu(tree: BuildTree) -> None:
    """Without one every case would skip, and the suite would seem to pass."""
    product.build(tree)
    plugin = {"COTERIE_PLUGIN": str(tree.path / product.PLUGIN)}
    info = json.loads(output_of([tree.path / product.COMMAND, "info", "--json"], env=plugin))
    (peer,) = (each for each in info["capabilities"] if each["name"] == "backend.peer")
    if not peer["available"]:
        raise DevError(f"the suite {GPU} needs a GPU: {peer['detail']}")


def _sanitizing_compilers() -> dict[str, str]:
    """Clang, if it is there or apt can install it."""
    c, cpp = f"clang-{_CLANG}", f"clang++-{_CLANG}"

    def has_runtimes() -> bool:
        has_clang, folder = capture([cpp, "-print-resource-dir"])
        return has_clang and any(Path(folder.strip()).rglob("libclang_rt.tsan*"))

    packages = [
        apt.program(c, cpp, has_fallback=True),
        apt.Package(f"libclang-rt-{_CLANG}-dev", has_runtimes, has_fallback=True),
        # Reports and suppressions need the names of functions.
        apt.program(f"llvm-{_CLANG}", f"llvm-symbolizer-{_CLANG}", has_fallback=True),
    ]
    apt.ensure(packages)
    if not all(package.is_present() for package in packages):
        return {}
    # Meson adds ccache only to a compiler that it has chosen itself.
    cache = "ccache " if shutil.which("ccache") else ""
    # Later versions mangle some templates' names otherwise than the system's abseil has them.
    return {"CC": cache + c, "CXX": f"{cache}{cpp} -fclang-abi-compat=17"}


def _sanitized_tests(settings: Settings, name: str, plain_plugin: Path) -> Selection:
    """Configures the build tree of the sanitizer `name`."""
    options = {
        "b_sanitize": _SANITIZERS[name],
        # Optimizing takes longer than it saves in the tests.
        "optimization": "0",
        "kernels": "empty",
        # The sanitizer's runtime comes with the executable, not with the plugin.
        "b_lundef": "false",
        "b_ndebug": "false",
        "unity": "on",
        # Each target is one unit, so its headers and templates are compiled once.
        "unity_size": "1000",
        "c_args": _SANITIZER_FLAGS,
        "cpp_args": _SANITIZER_FLAGS,
    }
    tree = BuildTree(
        replace(settings, release=False),
        tests=True,
        path=BUILD / name,
        options=options,
        compilers=_sanitizing_compilers(),
    )
    # Before GCC 14, sanitizers crash at start where the kernel randomizes addresses
    # widely. Some containers forbid turning that off.
    fixed_addresses = ["setarch", platform.machine(), "--addr-no-randomize"]
    launcher = fixed_addresses if succeeds([*fixed_addresses, "true"]) else []
    # ThreadSanitizer would not see how a plugin built without it synchronizes.
    if name == "asan":
        launcher = [*launcher, "env", f"COTERIE_TEST_OTHER_BUILD={plain_plugin}"]
    return Selection(tree, {_SANITIZE}, f"[{name}] ", launcher)
