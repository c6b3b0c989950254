"""`./dev build` and `./dev run`: the plugin and the command."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import cuda
from build_tree import BUILD, BuildTree, Settings

_PLUGIN = Path("plugin/libcoterie.so")
_COMMAND = Path("clients/cli/coterie")


def build(settings: Settings, *, everything: bool = False) -> BuildTree:
    """Builds the plugin and the command, and links to both from the top of build/."""
    tree = BuildTree(settings, tests=everything)
    tree.build([] if everything else [BUILD / _PLUGIN, BUILD / _COMMAND])
    for output in (_PLUGIN, _COMMAND):
        link = BUILD / output.name
        if not link.is_symlink():
            link.symlink_to(output)
    return tree


def run_benchmark(settings: Settings, arguments: Sequence[str]) -> NoReturn:
    """Becomes `coterie bench`, so that signals and the exit status are its own."""
    build(settings)
    env = dict(os.environ)
    if cuda.WHEEL_NCCL_LIBRARIES.is_dir():
        folders = [env.get("LD_LIBRARY_PATH"), str(cuda.WHEEL_NCCL_LIBRARIES)]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    command = str(BUILD / _COMMAND)
    os.execve(command, [command, "bench", *arguments], env)
