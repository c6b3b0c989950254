"""The binaries that the runs need: building them, and moving them to another machine."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import frameworks
from build_tree import BuildTree
from shell import DevError, capture, output_of


@dataclass(frozen=True)
class Binaries:
    """A folder with the test programs, and the Python package as a wheel has it."""

    folder: Path

    @property
    def python_path(self) -> Path:
        return self.folder / "python"

    @property
    def plugin(self) -> Path:
        return self.python_path / "coterie/lib/libcoterie.so"

    @property
    def command(self) -> Path:
        return self.python_path / "coterie/bin/coterie"

    @property
    def drop_in(self) -> Path:
        return self.python_path / "coterie/lib/coterie-nccl/libnccl.so.2"

    def program(self, name: str) -> Path:
        return self.folder / "programs" / name


def build(tree: BuildTree, names: Iterable[str], folder: Path) -> Binaries:
    """Builds the programs `names` and the package, and copies them into the empty `folder`."""
    executables = {
        target["name"]: Path(target["filename"][0])
        for target in tree.introspect("targets")
        if target["type"] == "executable" and not target.get("subproject")
    }
    wanted = sorted(set(names))
    if missing := [name for name in wanted if name not in executables]:
        raise DevError(
            f"this build lacks {', '.join(missing)}; "
            "it needs CUDA (./dev --cuda) and NCCL's device headers"
        )
    binaries = Binaries(folder)
    shutil.copytree(frameworks.stage(tree)["PYTHONPATH"], binaries.python_path)
    if wanted:
        tree.build(executables[name] for name in wanted)
    for name in wanted:
        binaries.program(name).parent.mkdir(exist_ok=True)
        shutil.copy(executables[name], binaries.program(name))
    return binaries


def pack(binaries: Binaries, archive: Path) -> None:
    """Writes a compressed tar file. A failure leaves an earlier one as it was."""
    # tar would take a relative name with a colon for a file on another machine.
    partial = archive.absolute().with_name(f"{archive.name}.partial")
    try:
        output_of(["tar", "-czf", partial, "."], binaries.folder)
        partial.replace(archive)
    except OSError as error:
        raise DevError(f"cannot write {archive}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def unpack(archive: Path, folder: Path) -> Binaries:
    succeeded, output = capture(["tar", "--no-same-owner", "-xzf", archive.absolute()], folder)
    binaries = Binaries(folder)
    if not succeeded or not (binaries.plugin.is_file() and binaries.command.is_file()):
        raise DevError(f"{archive} is not a file from ./dev pack\n{output}")
    return binaries
