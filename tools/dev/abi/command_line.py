"""The command's flags, their choices and the plugin's options, as facts. It asks the command."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from abi.headers import Facts
from shell import ROOT, DevError, capture, output_of, succeeds

_FLAGS_WITH_CHOICES = ("--launch", "--op", "--dtype", "--reduction")
_OPTIONS_WITH_CHOICES = ("algorithm", "backend", "log_level")
# No refusal lists these.
_SYNONYMS = ("--dtype=bfloat16", "--dtype=int32", "--reduction=avg", "--min-bytes=1 MB")
# The keys inside these objects are the names of whatever the user has set.
_KEYS_OF_SETTINGS = ("options.", "variables.")


def describe(command: Path) -> Facts:
    subjects = [*_flags(command, []), *_choices(command), *_options(command), *_outputs(command)]
    return dict.fromkeys(subjects, "there")


def _flags(command: Path, words: Sequence[str]) -> Iterator[str]:
    name = " ".join(["command", *words])
    yield name
    usage = output_of([command, *words, "--help"])
    for spellings in re.findall(r"^ {2,10}(-[-\w]+(?:, *-[-\w]+)*)", usage, re.MULTILINE):
        yield from (f"{name} {flag.strip()}" for flag in spellings.split(","))
    if listing := re.search(r"^Subcommands:\n((?:.+\n)+)", usage, re.MULTILINE | re.IGNORECASE):
        for word in re.findall(r"^  (\w+)", listing[1], re.MULTILINE):
            yield from _flags(command, [*words, word])


def _choices(command: Path) -> Iterator[str]:
    for flag in _FLAGS_WITH_CHOICES:
        for choice in _offered([command, "bench", flag, "?"], "expected"):
            yield f"command bench {flag} {choice}"
    for choice in _offered([command, "check", "--checks", "?"], "expected"):
        yield f"command check --checks {choice}"
    for synonym in _SYNONYMS:
        if succeeds([command, "bench", "--backend=host", "--max-bytes=1M", "-n", "1", synonym]):
            yield f"command bench {synonym}"


def _options(command: Path) -> Iterator[str]:
    given: list[str | Path] = [command, "info", "--option"]
    yield from (f"option {name}" for name in _offered([*given, "unknown=1"], "the options are"))
    for name in _OPTIONS_WITH_CHOICES:
        for choice in _offered([*given, f"{name}=?"], "must be one of"):
            yield f"option {name}={choice}"


def _offered(wrong_call: Sequence[str | Path], lead: str) -> list[str]:
    """The list that follows `lead` in the refusal."""
    with tempfile.TemporaryDirectory() as scratch:
        _, refusal = capture(wrong_call, Path(scratch))
    listing = re.search(rf"{lead} ((?:\w+, )*\w+)(?=,|$)", refusal)
    if not listing:
        raise DevError(f"expected a list after '{lead}', and got: {refusal}")
    return listing[1].split(", ")


def _outputs(command: Path) -> Iterator[str]:
    program = ROOT / "clients/examples/layer.txtpb"
    records = ROOT / "tests/abi/frozen/1.0/flight_records"
    for name, arguments in (
        ("bench", ["--backend=host", "--max-bytes=8"]),
        ("diagnose", [str(records)]),
        ("info", []),
        ("program", ["run", str(program), "--backend=host", "-n", "1"]),
    ):
        for line in output_of([command, name, *arguments, "--json"]).splitlines():
            yield from (f"command {name} prints {key}" for key in _keys(json.loads(line)))
    yield from _check_outputs(command)


def _check_outputs(command: Path) -> Iterator[str]:
    """The keys of each check's line. A family, such as speed/OP, counts as one check."""
    arguments = ["--backend=host", "--op=all_reduce", "--max-bytes=1K", "--json"]
    for line in map(json.loads, output_of([command, "check", *arguments]).splitlines()):
        check = line["check"].partition("/")[0]
        for key in _keys(line):
            if not key.startswith(_KEYS_OF_SETTINGS):
                yield f"command check prints {check}: {key}"


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, list):
        yield from (key for item in value for key in _keys(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from (f"{key}.{inner}" for inner in _keys(item))
