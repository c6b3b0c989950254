"""`./dev lint`: the formatters and the static checks."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import apt
import tidy
import wheels
from build_tree import Settings
from shell import ROOT, DevError, attempt, capture, say, timed

_CPP = (".c", ".cc", ".h", ".hpp")
_CUDA = (".cu", ".cuh")
# Copies of headers that were checked as they were written, and may never change.
_FROZEN_HEADERS = re.compile(r"tests/abi/frozen/[^/]+/include/")


def run(settings: Settings, paths: Sequence[Path], *, fix: bool) -> bool:
    """Checks the files under `paths`, or all. Returns whether they are clean."""
    apt.ensure([apt.GIT])
    files = _list_files(paths)
    passed = {}
    if formatted := [file for file in files if file.suffix in _CPP + _CUDA]:
        mode = ["-i"] if fix else ["--dry-run", "--Werror"]
        passed["clang-format"] = attempt([_llvm_tool("clang-format"), *mode, *formatted])
    if python := [file for file in files if file.suffix in (".py", ".pyi")]:
        with timed("ruff and mypy"):
            passed |= _check_python(python, fix=fix)
    # What a wrap adds needs headers that only its download has.
    if cpp := [f for f in files if f.suffix in _CPP and "subprojects" not in f.parts]:
        with timed("clang-tidy"):
            passed["clang-tidy"] = tidy.check(settings, _llvm_tool("clang-tidy"), cpp)

    if not passed:
        raise DevError("found no C, C++, CUDA or Python file to check")
    failed = [tool for tool, is_clean in passed.items() if not is_clean]
    say(f"lint failed: {', '.join(failed)}" if failed else f"lint passed: {', '.join(passed)}")
    return not failed


def _list_files(paths: Sequence[Path]) -> list[Path]:
    """The files under `paths` that Git tracks or would, relative to the root."""
    for path in paths:
        if not path.exists():
            raise DevError(f"no such file or folder: {path}")
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    succeeded, output = capture([*command, *(path.resolve() for path in paths)])
    if not succeeded:
        raise DevError(output.strip())
    names = (name for name in output.split("\0") if not _FROZEN_HEADERS.match(name))
    return sorted({Path(name) for name in names if (ROOT / name).is_file()})


def _llvm_tool(name: str) -> str | Path:
    """The pinned major version, since findings and formatting change with it."""
    versioned = f"{name}-{wheels.PINS[name].partition('.')[0]}"
    if not wheels.is_installed(name):
        apt.ensure([apt.program(versioned, versioned, has_fallback=True)])
    return shutil.which(versioned) or wheels.program(name)


def _check_python(files: Sequence[Path], *, fix: bool) -> dict[str, bool]:
    wheels.ensure("ruff", "mypy")
    ruff = wheels.program("ruff")
    passed = {
        "ruff format": attempt([ruff, "format", "--quiet", *([] if fix else ["--diff"]), *files]),
        "ruff check": attempt([ruff, "check", "--quiet", *(["--fix"] if fix else []), *files]),
    }
    if sources := [f for f in files if "tests" not in f.parts and not f.stem.endswith("_test")]:
        passed["mypy"] = attempt([wheels.program("mypy"), "--no-error-summary", *sources])
    return passed
