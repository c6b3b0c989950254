"""Fails if what ranks exchange differs from fingerprint.txt. With --renew, rewrites that file.

The file has one fact on each line. A name may follow a fact, after "  # ". Names are not
exchanged, so a fact with a new name is unchanged. Names serve only to notice that two fields of
one size have changed places.
"""

import argparse
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import layouts

ROOT = Path(__file__).resolve().parents[2]
RECORD = Path(__file__).with_name("fingerprint.txt")
RENEW = "ninja -C build renew-protocol"
SKIP = 77

_HEADER = re.compile(r"protocol (\d+), introduced after release (\d+)\.(\d+)")
_FIELD = re.compile(r"(required|optional|repeated) (\w+) (\w+) ?= ?(\d+) ?(\[.*\])?")

Fact = tuple[str, str]
Release = tuple[int, ...]


class ProtocolError(Exception):
    pass


@dataclass(frozen=True)
class Fingerprint:
    version: int
    # The newest release when this version was first recorded. Any later release contains it.
    introduced_after: Release
    facts: list[Fact]

    @staticmethod
    def parse(text: str) -> "Fingerprint":
        header, *lines = (line for line in text.splitlines() if line and not line.startswith("#"))
        if not (match := _HEADER.fullmatch(header)):
            raise ProtocolError(f"{RECORD.name} begins with '{header}', which names no version")
        facts = [(fact, name) for fact, _, name in (line.partition("  # ") for line in lines)]
        return Fingerprint(int(match[1]), (int(match[2]), int(match[3])), facts)

    def text(self) -> str:
        release = ".".join(map(str, self.introduced_after))
        lines = [
            f"# Written by `{RENEW}`. See docs/releasing.md.",
            f"protocol {self.version}, introduced after release {release}",
            *(f"{fact}  # {name}" if name else fact for fact, name in self.facts),
        ]
        return "\n".join(lines) + "\n"


def describe_schema(source: str) -> Iterator[Fact]:
    """Yields each field's number and type. A message goes by a digest of those, not by its name."""
    source = " ".join(re.sub(r"//.*", "", source).split())
    block = r"message (\w+) ?\{([^{}]*)\}"
    if rest := re.sub(rf'{block}|syntax = "proto2";|package [\w.]+;', "", source).strip():
        raise ProtocolError(f"cannot read this part of the schema: {rest}")
    bodies = dict(re.findall(block, source))

    def fields_of(message: str) -> list[Fact]:
        fields = []
        for statement in filter(None, map(str.strip, bodies[message].split(";"))):
            if not (match := _FIELD.fullmatch(statement)):
                raise ProtocolError(f"cannot read this part of the schema: {statement}")
            label, kind, name, number, options = match.groups("")
            kind = digest_of(kind) if kind in bodies else kind
            fields.append((f"{number} {label} {kind}{options.replace(' ', '')}", name))
        return sorted(fields)

    def digest_of(message: str) -> str:
        shape = ";".join(field for field, _ in fields_of(message))
        return hashlib.sha256(shape.encode()).hexdigest()[:6]

    for message in bodies:
        for field, name in fields_of(message):
            yield f"message {digest_of(message)}: {field}", f"{message}.{name}"


def differences(old: list[Fact], new: list[Fact]) -> list[str]:
    before, after = Counter(fact for fact, _ in old), Counter(fact for fact, _ in new)
    lines = [f"- {fact}  {name}" for fact, name in old if before[fact] > after[fact]]
    lines += [f"+ {fact}  {name}" for fact, name in new if after[fact] > before[fact]]
    was = {name: fact for fact, name in old if name}
    return lines or [
        f"{name} has moved from '{was[name]}' to '{fact}'"
        for fact, name in new
        if was.get(name, fact) != fact
    ]


def check(recorded: Fingerprint, version: int, facts: list[Fact], newest: Release) -> None:
    if version != recorded.version:
        raise ProtocolError(
            f"the protocol has version {version}, but its fingerprint is for {recorded.version}. "
            f"Run `{RENEW}`."
        )
    if changes := differences(recorded.facts, facts):
        advice = (
            "has been released. Raise it in runtime/bootstrap/protocol.cc, and then run"
            if newest > recorded.introduced_after
            else "is not released yet, so it can stay. If the change is intended, run"
        )
        summary = f"What ranks exchange has changed. Version {version} {advice} `{RENEW}`."
        raise ProtocolError("\n".join([*changes, summary]))


def renew(recorded: Fingerprint, version: int, facts: list[Fact], newest: Release) -> Fingerprint:
    if version < recorded.version:
        raise ProtocolError(f"the protocol cannot go back from {recorded.version} to {version}")
    if version > recorded.version:
        return Fingerprint(version, newest, facts)
    if newest > recorded.introduced_after:
        check(recorded, version, facts, newest)
    return Fingerprint(version, recorded.introduced_after, facts)


def observe(recorder: Path, layout_library: Path) -> tuple[int, list[Fact]]:
    # Options in the environment would change the defaults.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "COTERIE_PLUGIN" or not name.startswith(("COTERIE_", "FAKE_", "NCCL_"))
    }
    run = subprocess.run(
        [recorder.resolve()], env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    version, *lines = run.stdout.splitlines()
    schema = (ROOT / "runtime/bootstrap/messages.proto").read_text("utf-8")
    observed = [(line.strip(), "") for line in lines]
    described = list(layouts.describe(layout_library))
    if not described:
        raise RuntimeError(f"found no layouts in {layout_library}; build it with GCC")
    return int(version), [*describe_schema(schema), *described, *observed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorder", type=Path)
    parser.add_argument("layout_library", type=Path)
    parser.add_argument("--renew", action="store_true")
    args = parser.parse_args()
    if platform.machine() != "x86_64":
        print("the fingerprint holds the layouts of x86-64")
        return SKIP
    frozen = (ROOT / "tests/abi/frozen").glob("*.*")
    newest = max(tuple(map(int, folder.name.split("."))) for folder in frozen)
    try:
        recorded = Fingerprint.parse(RECORD.read_text("utf-8"))
        version, facts = observe(args.recorder, args.layout_library)
        if args.renew:
            RECORD.write_text(renew(recorded, version, facts, newest).text(), "utf-8")
        else:
            check(recorded, version, facts, newest)
    except ProtocolError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
