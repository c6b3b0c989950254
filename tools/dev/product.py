"""`./dev build` and `./dev run`: the plugin and the command."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import cuda
from build_tree import BUILD, BuildTree, Settings

_PLUGIN = Path("plugin/libcoterie.so")
_COMMAND = Path("clients/cli/coterie")


def build(tree: BuildTree, *, everything: bool = False) -> None:
    """Builds the plugin and the command, and links to both from the top of the tree."""
    tree.build([] if everything else [tree.path / _PLUGIN, tree.path / _COMMAND])
    for output in (_PLUGIN, _COMMAND):
        link = tree.path / output.name
        if not link.is_symlink():
            link.symlink_to(output)


def run_benchmark(settings: Settings, arguments: Sequence[str]) -> NoReturn:
    """Becomes `coterie bench`, so that signals and the exit status are its own."""
    build(BuildTree(settings, tests=False))
    env = dict(os.environ)
    if cuda.WHEEL_NCCL_LIBRARIES.is_dir():
        folders = [env.get("LD_LIBRARY_PATH"), str(cuda.WHEEL_NCCL_LIBRARIES)]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    command = str(BUILD / _COMMAND)
    os.execve(command, [command, "bench", *arguments], env)
