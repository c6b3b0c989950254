"""`./dev build`, `run` and `example`: the plugin and the programs that use it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import cuda
from build_tree import BUILD, BuildTree, Settings
from shell import DevError, capture, say

PLUGIN = Path("plugin/libcoterie.so")
COMMAND = Path("clients/cli/coterie")
_EXAMPLES = Path("clients/examples")


def build(tree: BuildTree, *, everything: bool = False) -> None:
    """Builds the plugin and the command, and links to both from the top of the tree."""
    tree.build([] if everything else [tree.path / PLUGIN, tree.path / COMMAND])
    for output in (PLUGIN, COMMAND):
        link = tree.path / output.name
        if not link.is_symlink():
            link.symlink_to(output)


def run_benchmark(settings: Settings, arguments: Sequence[str]) -> NoReturn:
    build(BuildTree(settings, tests=False))
    backend = choose_backend(BUILD / COMMAND, os.environ)
    _become(BUILD / COMMAND, ["bench", *arguments], {**os.environ, **backend})


def choose_backend(command: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Selects the CPU where `auto` would be an error, because the GPU's driver is too old.

    A flag such as --backend overrides the variable that this returns.
    """
    if variables.get("COTERIE_BACKEND", "").strip():
        return {}
    _, report = capture([command, "info"])
    for line in report.splitlines():
        if line.startswith("library.cuda") and (problem := re.search("the .* too old.*", line)):
            say(f"the default backend is host here, because {problem[0]}")
            return {"COTERIE_BACKEND": "host"}
    return {}


def run_example(settings: Settings, name: str | None, arguments: Sequence[str]) -> NoReturn:
    tree = BuildTree(settings, tests=False)
    program = find_example(tree, name)
    tree.build([BUILD / PLUGIN, program])
    _become(program, arguments, {"COTERIE_PLUGIN": str(BUILD / PLUGIN), **os.environ})


def find_example(tree: BuildTree, name: str | None) -> Path:
    """The program of that name. The error for any other name lists them all."""
    programs = [
        Path(target["filename"][0])
        for target in tree.introspect("targets")
        if target["type"] == "executable"
    ]
    examples = {path.name: path for path in programs if path.parent == tree.path / _EXAMPLES}
    if name is None or name not in examples:
        problem = "name an example" if name is None else f"no example {name}"
        raise DevError(f"{problem}; try {', '.join(sorted(examples))}")
    return examples[name]


def _become(program: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the program's own."""
    env = dict(variables)
    if cuda.WHEEL_NCCL_LIBRARIES.is_dir():
        folders = [env.get("LD_LIBRARY_PATH"), str(cuda.WHEEL_NCCL_LIBRARIES)]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    os.execve(program, [str(program), *arguments], env)
