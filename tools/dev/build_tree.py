"""Meson build trees: their configuration, and what can be asked of them."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apt
import cuda
import wheels
from shell import IN_CI, ROOT, capture, run, say, succeeds

BUILD = ROOT / "build"


@dataclass(frozen=True)
class Settings:
    """The choices that apply to every subcommand."""

    jobs: int
    # None leaves it to what the machine has.
    cuda: bool | None


class BuildTree:
    """A configured build folder. Making one installs whatever it needs."""

    def __init__(
        self,
        settings: Settings,
        *,
        tests: bool,
        path: Path = BUILD,
        options: Mapping[str, str] | None = None,
    ) -> None:
        apt.ensure(apt.FOR_BUILD + (apt.FOR_TESTS if tests else ()))
        self.path = path
        self.jobs = settings.jobs
        self.meson = _find_meson()
        common_options = _common_options(settings)
        self.has_gpu_backends = common_options["cuda"] == "enabled"
        self._configure(tests, {**common_options, **(options or {})})

    def build(self, outputs: Iterable[Path] = ()) -> None:
        """Builds `outputs`, or everything if there are none."""
        targets = [output.relative_to(self.path) for output in outputs]
        run(["ninja", "-C", self.path, f"-j{self.jobs}", *targets])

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

    def _configure(self, tests: bool, options: dict[str, str]) -> None:
        record = self.path / "dev-options.json"
        is_configured = (self.path / "build.ninja").exists()
        previous = json.loads(record.read_text()) if is_configured and record.exists() else {}
        # Tests stay on once they are on: Meson deletes the objects of a dropped target.
        options["tests"] = "true" if tests else previous.get("tests", "false")
        # Ninja catches up with edits to the Meson files. Where it cannot, as when
        # nvcc or Meson has moved, a new set-up mends the tree or says why not.
        is_current = is_configured and succeeds(["ninja", "-C", self.path, "build.ninja"])
        if is_current and options == previous:
            return
        if options["cuda"] == "disabled":
            say("building without the GPU backends; ./dev --cuda adds them")
        flags = [f"-D{name}={value}" for name, value in options.items()]
        again = ["--reconfigure"] if (self.path / "meson-private/coredata.dat").exists() else []
        run([self.meson, "setup", *again, *flags, self.path])
        record.write_text(json.dumps(options))


def _find_meson() -> str | Path:
    """The system's Meson if it is at least 1.0, else the pinned one."""
    succeeded, version = capture(["meson", "--version"])
    return "meson" if succeeded and re.match(r"[1-9]", version) else wheels.program("meson")


def _common_options(settings: Settings) -> dict[str, str]:
    nvcc = None if settings.cuda is False else cuda.find_nvcc(required=settings.cuda or IN_CI)
    return {
        "cuda": "enabled" if nvcc else "disabled",
        "nvcc": str(nvcc or ""),
        "werror": "true" if IN_CI else "false",
    }
