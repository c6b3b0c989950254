"""Meson build trees: their configuration, and what can be asked of them."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import apt
import cuda
import wheels
from shell import IN_CI, ROOT, Command, capture, run, say, succeeds

BUILD = ROOT / "build"
_RECORD = "dev-options.json"


@dataclass(frozen=True)
class Settings:
    """The choices that apply to every subcommand."""

    jobs: int
    # None leaves it to what the machine has.
    cuda: bool | None
    # Self-contained, and with kernels for every GPU.
    release: bool
    # False where the kernels need only compile, because no GPU will run them.
    optimizes_kernels: bool = True


class BuildTree:
    """A configured build folder. Making one installs whatever it needs."""

    def __init__(
        self,
        settings: Settings,
        *,
        tests: bool,
        path: Path = BUILD,
        options: Mapping[str, str] | None = None,
        compilers: Mapping[str, str] | None = None,
    ) -> None:
        """`compilers` may give CC and CXX. A folder keeps those that it was made with."""
        apt.ensure(apt.for_building(tests=tests, libraries=not settings.release))
        self.path = path
        self.jobs = settings.jobs
        self.meson = _find_meson()
        self._compilers = [f"{name}={command}" for name, command in (compilers or {}).items()]
        common_options = _common_options(settings)
        self.has_gpu_backends = common_options["cuda"] == "enabled"
        # Tests stay on once they are on: Meson deletes the objects of a dropped target.
        with_tests = "true" if tests else self._recorded_options().get("tests", "false")
        self.configure({**common_options, "tests": with_tests, **(options or {})})

    def build(self, outputs: Iterable[Path] = ()) -> None:
        """Builds `outputs`, or everything if there are none."""
        run(self.build_command(outputs))

    def build_command(self, outputs: Iterable[Path]) -> Command:
        targets = [output.relative_to(self.path) for output in outputs]
        return ["ninja", "-C", self.path, f"-j{self.jobs}", *targets]

    def introspect(self, subject: str) -> list[dict[str, Any]]:
        """Meson's description of the "targets" or the "tests"."""
        return list(json.loads((self.path / f"meson-info/intro-{subject}.json").read_text()))

    def outputs_needed(self, tests: Iterable[Mapping[str, Any]]) -> list[Path]:
        """What must be built for these entries of `introspect("tests")` to run."""
        needed = {target for test in tests for target in test["depends"]}
        targets = [target for target in self.introspect("targets") if target["id"] in needed]
        return [Path(name) for target in targets for name in target["filename"]]

    def compile_commands(self) -> dict[Path, list[str]]:
        """One command for each source file, to be run in `self.path`."""
        entries = json.loads((self.path / "compile_commands.json").read_text())
        return {
            (self.path / entry["file"]).resolve(): shlex.split(entry["command"])
            for entry in reversed(entries)
        }

    def configure(self, options: Mapping[str, str]) -> None:
        """Sets these of Meson's options, and keeps the others."""
        previous = self._recorded_options()
        wanted = {**previous, **options}
        # Ninja catches up with edits to the Meson files. Where it cannot, as when
        # nvcc or Meson has moved, a new set-up mends the tree or says why not.
        # It goes first, since a set-up refuses an option that the tree has not heard of.
        if succeeds(["ninja", "-C", self.path, "build.ninja"]) and wanted == previous:
            return
        if options.get("cuda") == "disabled":
            say("building without the GPU backends; ./dev --cuda adds them")
        flags = [f"-D{name}={value}" for name, value in wanted.items()]
        again = ["--reconfigure"] if (self.path / "meson-private/coredata.dat").exists() else []
        run(["env", *self._compilers, self.meson, "setup", *again, *flags, self.path])
        (self.path / _RECORD).write_text(json.dumps(wanted))

    def _recorded_options(self) -> dict[str, str]:
        record = self.path / _RECORD
        is_configured = (self.path / "build.ninja").exists() and record.exists()
        return dict(json.loads(record.read_text())) if is_configured else {}


def file_by_file(settings: Settings) -> BuildTree:
    """A tree with a compile command for each source. Only its generated headers are built."""
    tree = BuildTree(
        replace(settings, release=False),
        tests=True,
        path=BUILD / "file_by_file",
        options={"nanobind": str(wheels.nanobind())},
    )
    outputs = (name for target in tree.introspect("targets") for name in target["filename"])
    if generated := [Path(name) for name in outputs if name.endswith((".h", ".inc"))]:
        tree.build(generated)
    return tree


def _find_meson() -> str | Path:
    """The system's Meson if it is at least 1.0, else the pinned one."""
    succeeded, version = capture(["meson", "--version"])
    return "meson" if succeeded and re.match(r"[1-9]", version) else wheels.program("meson")


def _common_options(settings: Settings) -> dict[str, str]:
    needs_nvcc = settings.cuda or settings.release or IN_CI
    nvcc = None if settings.cuda is False else cuda.find_nvcc(required=needs_nvcc)
    options = {
        "cuda": "enabled" if nvcc else "disabled",
        "nvcc": str(nvcc or ""),
        "werror": "true" if IN_CI else "false",
        "wrap_mode": "forcefallback" if settings.release else "default",
        # Much quicker from cold, and slower after a small edit.
        "unity": "on" if settings.release else "off",
    }
    present = cuda.architectures_present()
    options["kernels"] = "optimized" if settings.optimizes_kernels or present else "unoptimized"
    if present:
        options["gpu_architectures"] = "[]" if settings.release else ",".join(present)
    return options
