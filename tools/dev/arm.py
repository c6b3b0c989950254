"""Checks that the host backend compiles for 64-bit Arm."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

import apt
from build_tree import BuildTree
from shell import ROOT, DevError, run_in_parallel, say

_COMPILER = "aarch64-linux-gnu-g++"
_FOLDERS = (
    "runtime/base",
    "runtime/collective",
    "runtime/bootstrap",
    "runtime/fault",
    "runtime/tuning",
    "runtime/options",
    "runtime/backend",
    "runtime/backends/common",
    "runtime/backends/cpu",
)

CROSS_COMPILER = apt.program("g++-aarch64-linux-gnu", _COMPILER)


def check(tree: BuildTree) -> None:
    """Compiles each source with the flags it has in `tree`. Raises DevError if any fails."""
    say("compiling the host backend for aarch64")
    native = tree.compile_commands()
    by_flags: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for folder in _FOLDERS:
        # Some files are only for a build with CUDA, or only for one without.
        sources = sorted(source for source in native if source.is_relative_to(ROOT / folder))
        if not sources:
            raise DevError(f"{folder} has no source to compile")
        for source in sources:
            by_flags[_flags_of(native[source])].append(source)
    commands = [_cross_command(flags, sources) for flags, sources in by_flags.items()]
    if errors := run_in_parallel(commands, tree.jobs, cwd=tree.path):
        raise DevError("".join(errors))


def _flags_of(command: list[str]) -> tuple[str, ...]:
    # Meson writes the compiler, then the flags, then the file names from -MD on.
    return tuple(dropwhile(lambda word: not word.startswith("-"), command[: command.index("-MD")]))


def _cross_command(flags: Sequence[str], sources: Sequence[Path]) -> list[str]:
    """Compiles `sources` as one unit."""
    # The libraries' headers suit any architecture, but the C library's must be Arm's own.
    command = [_COMPILER, *flags, "-idirafter", "/usr/include"]
    # GCC takes an included source for a header, and warns about its private types.
    command += ["-Wno-subobject-linkage", *(f"-include{source}" for source in sources[1:])]
    # Only generating code checks assembly and intrinsics. Optimizing it would add just time.
    return [*command, "-O0", "-o", "/dev/null", "-c", str(sources[0])]
