"""`./dev lint`: the formatters and the static checks."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import apt
import wheels
from build_tree import BuildTree, Settings
from shell import ROOT, DevError, attempt, capture, run_in_parallel, say

_CPP = (".c", ".cc", ".h")
_CUDA = (".cu", ".cuh")


def run(settings: Settings, paths: Sequence[Path], *, fix: bool) -> bool:
    """Checks the files under `paths`, or all. Returns whether they are clean."""
    apt.ensure([apt.GIT])
    files = _list_files(paths)
    verdicts = {}
    if formatted := [file for file in files if file.suffix in _CPP + _CUDA]:
        mode = ["-i"] if fix else ["--dry-run", "--Werror"]
        verdicts["clang-format"] = attempt([_llvm_tool("clang-format"), *mode, *formatted])
    if python := [file for file in files if file.suffix == ".py"]:
        verdicts |= _check_python(python, fix=fix)
    # What a wrap adds needs headers that only its download has.
    if cpp := [f for f in files if f.suffix in _CPP and "subprojects" not in f.parts]:
        verdicts["clang-tidy"] = _clang_tidy(settings, cpp)

    if not verdicts:
        raise DevError("found no C, C++, CUDA or Python file to check")
    failed = [tool for tool, is_clean in verdicts.items() if not is_clean]
    say(f"lint failed: {', '.join(failed)}" if failed else f"lint passed: {', '.join(verdicts)}")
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
    return sorted({Path(name) for name in output.split("\0") if (ROOT / name).is_file()})


def _llvm_tool(name: str) -> str | Path:
    """The pinned major version, since findings and formatting change with it."""
    versioned = f"{name}-{wheels.PINS[name].partition('.')[0]}"
    if not wheels.is_installed(name):
        apt.ensure([apt.program(versioned, versioned, has_fallback=True)])
    return shutil.which(versioned) or wheels.program(name)


def _check_python(files: Sequence[Path], *, fix: bool) -> dict[str, bool]:
    wheels.ensure("ruff", "mypy")
    ruff = wheels.program("ruff")
    verdicts = {
        "ruff format": attempt([ruff, "format", "--quiet", *([] if fix else ["--diff"]), *files]),
        "ruff check": attempt([ruff, "check", "--quiet", *(["--fix"] if fix else []), *files]),
    }
    if sources := [f for f in files if "tests" not in f.parts and not f.stem.endswith("_test")]:
        verdicts["mypy"] = attempt([wheels.program("mypy"), "--no-error-summary", *sources])
    return verdicts


def _clang_tidy(settings: Settings, files: Sequence[Path]) -> bool:
    # Every file is checked on every machine, and some include CUDA's headers.
    tree = BuildTree(replace(settings, cuda=True), tests=True)
    generated = [
        Path(name)
        for target in tree.introspect("targets")
        for name in target["filename"]
        if name.endswith((".h", ".inc"))
    ]
    if generated:
        tree.build(generated)

    command = [_llvm_tool("clang-tidy"), "--quiet", "-p", _write_database(tree)]
    # The longest first, so that no core is left alone with one at the end.
    units = sorted(translation_units(files), key=lambda file: -(ROOT / file).stat().st_size)
    say(f"clang-tidy on {len(units)} files and their headers")
    outputs = run_in_parallel([[*command, unit] for unit in units], settings.jobs)
    print(*distinct_findings(outputs), sep="", end="", flush=True)
    return not outputs


def _write_database(tree: BuildTree) -> Path:
    """Lists each source once. clang-tidy would check it once for each target that has it."""
    entries = [
        {"directory": str(tree.path), "file": str(source), "arguments": command}
        for source, command in tree.compile_commands().items()
        if "subprojects" not in source.parts
    ]
    folder = tree.path / "lint"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    return folder


def translation_units(files: Sequence[Path]) -> list[Path]:
    """Leaves out each header that is checked through another of `files`."""
    included = {
        name
        for file in files
        for name in re.findall(r'^#include "(.+?)"', (ROOT / file).read_text("utf-8"), re.MULTILINE)
    }
    return [file for file in files if str(file).removeprefix("c_api/") not in included]


def distinct_findings(outputs: Sequence[str]) -> list[str]:
    """Splits clang-tidy's outputs into findings. One in a header comes from each includer."""
    findings: dict[str, str] = {}
    for output in outputs:
        text = re.sub(r"^\d+ (warning|error).* generated\.\n", "", output, flags=re.MULTILINE)
        for finding in re.split(r"^(?=\S+:\d+:\d+: error: )", text, flags=re.MULTILINE):
            findings.setdefault(finding.partition("\n")[0], finding)
    return list(filter(None, findings.values()))
