"""Runs clang-tidy, on as few translation units as will reach every file."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from build_tree import BuildTree, Settings, file_by_file
from shell import ROOT, run_in_parallel, say

_Commands = Mapping[Path, list[str]]


def check(settings: Settings, clang_tidy: str | Path, files: Sequence[Path]) -> bool:
    """Prints the findings. Returns whether there were none."""
    # Every file is checked on every machine, and some include CUDA's headers.
    settings = replace(settings, cuda=True)
    tree = file_by_file(settings)
    folder = tree.path / "lint"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    units = {ROOT / unit for unit in translation_units(files)}
    commands = {
        # No target builds the frozen clients, and clang-tidy would take them for C++.
        **{u: ["cc", f"-I{ROOT / 'c_api'}", str(u)] for u in units if u.suffix == ".c"},
        **{s: c for s, c in tree.compile_commands().items() if "subprojects" not in s.parts},
    }
    say(f"clang-tidy on {len(units)} files and their headers")
    for number, group in enumerate(_compiled_together(settings)):
        rules = _own_rules(group[0])
        wanted = [source for source in group if source in units and _own_rules(source) == rules]
        if len(wanted) > 1:
            # clang-tidy looks for rules beside the file that it is given.
            joined = folder / str(number) / f"joined{number}.cc"
            joined.parent.mkdir()
            if rules:
                shutil.copy(rules, joined.parent)
            joined.write_text(join(wanted), "utf-8")
            commands[joined] = [*commands[wanted[0]][:-1], str(joined)]
            units = {*units.difference(wanted), joined}
    _write_database(folder, tree.path, commands)

    # The longest first, so that no core is left alone with one at the end.
    in_order = sorted(units, key=lambda unit: -unit.stat().st_size)
    runs = [[clang_tidy, "--quiet", "-p", folder, unit] for unit in in_order]
    failures = run_in_parallel(runs, settings.jobs)
    print(*distinct_findings(map(locate, failures)), sep="", end="", flush=True)
    return not failures


def _own_rules(source: Path) -> Path | None:
    rules = source.parent / ".clang-tidy"
    return rules if rules.exists() else None


def _compiled_together(settings: Settings) -> Iterator[Sequence[Path]]:
    """Groups the C++ sources of each target that a release builds from unity files."""
    if not settings.release:
        return
    by_target: dict[Path, dict[int, list[str]]] = defaultdict(dict)
    for unity in BuildTree(settings, tests=True).compile_commands():
        if found := re.search(r"-unity(\d+)\.cpp$", unity.name):
            names = re.findall(r"#include<(.*)>", unity.read_text("utf-8"))
            by_target[unity.parent][int(found[1])] = names
    for parts in by_target.values():
        yield [Path(name) for number in sorted(parts) for name in parts[number]]


def join(sources: Sequence[Path]) -> str:
    """Pasted and not included, since some checks look only at the main file."""
    # Any #undef also makes the check for repeated includes start afresh.
    return "".join(f"#undef NEXT_FILE  // {path}\n{path.read_text('utf-8')}" for path in sources)


def locate(output: str) -> str:
    """Turns places in a joined file into places in its sources."""

    def original(place: re.Match[str]) -> str:
        lines = Path(place[1]).read_text("utf-8").splitlines()[: int(place[2])]
        start = max(n for n, line in enumerate(lines) if line.startswith("#undef NEXT_FILE"))
        return f"{lines[start].partition('// ')[2]}:{len(lines) - start - 1}"

    return re.sub(r"(?m)^(.*?/joined\d+\.cc):(\d+)", original, output)


def _write_database(folder: Path, directory: Path, commands: _Commands) -> None:
    """Lists each source once. clang-tidy would check it once for each target that has it."""
    entries = [
        {"directory": str(directory), "file": str(source), "arguments": command}
        for source, command in commands.items()
    ]
    (folder / "compile_commands.json").write_text(json.dumps(entries))


def translation_units(files: Sequence[Path]) -> list[Path]:
    """Leaves out each header that is checked through another of `files`."""
    included = {
        name
        for file in files
        for name in re.findall(r'^#include "(.+?)"', (ROOT / file).read_text("utf-8"), re.MULTILINE)
    }
    return [file for file in files if str(file).removeprefix("c_api/") not in included]


def distinct_findings(outputs: Iterable[str]) -> list[str]:
    """Splits clang-tidy's outputs into findings. One in a header comes from each includer."""
    findings: dict[str, str] = {}
    for output in outputs:
        text = re.sub(r"^\d+ (warning|error).* generated\.\n", "", output, flags=re.MULTILINE)
        for finding in re.split(r"^(?=\S+:\d+:\d+: error: )", text, flags=re.MULTILINE):
            findings.setdefault(finding.partition("\n")[0], finding)
    return list(filter(None, findings.values()))
