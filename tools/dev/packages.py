"""`./dev install` and `./dev dist`, and the tests of what they make."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import apt
import cuda
import frameworks
import product
import wheels
from build_tree import BUILD, BuildTree, Settings
from shell import ROOT, capture, output_of, run, say

_DIST = ROOT / "dist"
_TESTS = ROOT / "tests/packaging"
_OLDEST_PYTHON = "3.10"


def parse_prefix(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank")
    prefix = Path(text).expanduser().absolute()
    if found := re.search(r'["$;\\\r\n]', str(prefix)):
        raise argparse.ArgumentTypeError(f"pkg-config and CMake would misread its {found[0]!r}")
    return prefix


def install(settings: Settings, prefix: Path) -> None:
    path = BUILD if settings.release else BUILD / "release"
    _install(BuildTree(replace(settings, release=True), tests=False, path=path), prefix)
    say(f"installed under {prefix}")


def _install(tree: BuildTree, prefix: Path) -> None:
    tree.configure({"python": "false", "prefix": str(prefix)})
    product.build(tree)
    run([tree.meson, "install", "--no-rebuild", "--quiet", "--skip-subprojects", "-C", tree.path])


def dist(settings: Settings) -> Path:
    """Gives the wheel. It is built from the source archive, which shows that to be whole."""
    apt.ensure(apt.for_building(tests=False, libraries=False))
    if capture(["git", "status", "--porcelain"])[1]:
        say("the packages hold the last commit, and not the changes since")
    wheels.ensure("auditwheel", "build", "meson", "meson-python", "patchelf", "wheel")
    nvcc = None if settings.cuda is False else cuda.find_nvcc(required=True)
    options = ["-Dcuda=enabled", f"-Dnvcc={nvcc}"] if nvcc else ["-Dcuda=disabled"]
    options += [f"-D{name}={value}" for name, value in frameworks.extension_options().items()]
    configuration = [f"-Csetup-args={option}" for option in options]
    configuration.append(f"-Ccompile-args=-j{settings.jobs}")
    tools = ["env", f"PATH={wheels.VENV / 'bin'}{os.pathsep}{os.environ['PATH']}"]

    with tempfile.TemporaryDirectory() as scratch:
        plain, labelled = Path(scratch, "plain"), Path(scratch, "labelled")
        run([*tools, "pyproject-build", "--no-isolation", "--outdir", plain, *configuration])
        # meson-python names the wheel for its own interpreter, not for the extension's headers.
        stable_abi = ["--python-tag=cp312", "--abi-tag=abi3"]
        run([*tools, "wheel", "tags", "--remove", *stable_abi, *plain.glob("*.whl")])
        # This finds the oldest systems that the wheel runs on, and names it for them.
        run([*tools, "auditwheel", "repair", "--wheel-dir", labelled, *plain.glob("*.whl")])
        _DIST.mkdir(exist_ok=True)
        archive, wheel = (
            shutil.copy(path, _DIST / path.name)
            for path in (*plain.glob("*.tar.gz"), *labelled.iterdir())
        )
    say(f"built {archive} and {wheel}")
    return Path(wheel)


def test_install(tree: BuildTree) -> None:
    apt.ensure([apt.program("cmake", "cmake")])
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "a prefix #1")
        _install(tree, prefix)
        _run_test("install_test.py", {"COTERIE_TEST_PREFIX": str(prefix)})


def test_python_packages(settings: Settings) -> None:
    variables = {
        "COTERIE_TEST_OLDEST_PYTHON": str(_oldest_python()),
        "COTERIE_TEST_PYTHON": str(frameworks.python()),
        "COTERIE_TEST_WHEEL": str(dist(settings)),
    }
    _run_test("pip_test.py", variables)


def _oldest_python() -> Path:
    environment = wheels.VENV / f"python-{_OLDEST_PYTHON}"
    if not environment.exists():
        frameworks.create_environment(environment, f"python={_OLDEST_PYTHON}")
    return environment / "bin/python"


def _run_test(name: str, variables: Mapping[str, str]) -> None:
    say(f"running {name}")
    output_of([sys.executable, _TESTS / name], env=variables)
