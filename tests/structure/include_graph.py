"""The rule that dependencies run one way, and a checker of includes and forward declarations."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cpp_classes

# Each layer is a folder. It may include the layers listed for it, and theirs.
LAYERS: dict[str, list[str]] = {
    "c_api": [],
    "runtime/base": [],
    "runtime/collective": ["runtime/base"],
    "runtime/bootstrap": ["runtime/collective"],
    "runtime/tuning": ["runtime/bootstrap"],
    "runtime/options": ["runtime/tuning"],
    "runtime/fault/flight_recorder": ["runtime/collective"],
    "runtime/fault": ["runtime/bootstrap", "runtime/fault/flight_recorder"],
    "runtime/backend": ["runtime/fault", "runtime/options"],
    "runtime/clique": ["runtime/backend"],
    "runtime/program/ir": ["runtime/collective"],
    "runtime/program/exec": ["runtime/clique", "runtime/program/ir"],
    "runtime/cuda": ["runtime/base"],
    "runtime/backends/common": ["runtime/backend"],
    "runtime/backends/cpu/common": ["runtime/backends/common"],
    "runtime/backends/cpu/shm": ["runtime/backends/cpu/common"],
    "runtime/backends/cpu/net/ucx": ["runtime/base"],
    "runtime/backends/cpu/net": ["runtime/backends/cpu/shm", "runtime/backends/cpu/net/ucx"],
    "runtime/backends/cpu/host": ["runtime/backends/cpu/net"],
    "runtime/launcher": ["runtime/backends/cpu/net"],
    "runtime/backends/gpu/common": ["runtime/backends/common", "runtime/cuda"],
    "runtime/backends/gpu/peer": ["runtime/backends/gpu/common"],
    "runtime/backends/gpu/nccl": ["runtime/backends/gpu/common"],
    "runtime/backends/gpu/router": ["runtime/backends/gpu/common"],
    "runtime/client": [
        "runtime/launcher",
        "runtime/program/exec",
        "runtime/backends/cpu/host",
        "runtime/backends/gpu/peer",
        "runtime/backends/gpu/nccl",
        "runtime/backends/gpu/router",
    ],
    "plugin": ["c_api", "runtime/client"],
    # These reach the plugin by dlopen alone.
    "clients/common": ["c_api"],
    "clients/cli/support": ["clients/common"],
    "clients/cli/bench": ["clients/cli/support"],
    "clients/cli/check": ["clients/cli/bench"],
    "clients/cli/diagnose": ["clients/cli/support"],
    "clients/cli/program": ["clients/cli/support"],
    "clients/cli/tune": ["clients/cli/bench"],
    "clients/cli": [
        "clients/cli/check",
        "clients/cli/diagnose",
        "clients/cli/program",
        "clients/cli/tune",
    ],
    "clients/nccl": ["clients/common"],
    "clients/nccl/exports": ["clients/nccl"],
    "clients/python": ["clients/common"],
    "clients/examples": ["clients/cli"],
    "tests/support": ["clients/common"],
    "tests/abi": ["tests/support"],
    "tests/conformance": ["tests/support"],
    "tests/network": ["tests/support"],
    "tests/base": ["tests/support", "runtime/base"],
    "tests/bootstrap": ["tests/support", "runtime/tuning"],
    "tests/launcher": ["tests/support", "runtime/launcher"],
    "tests/tuning": ["tests/support", "runtime/tuning"],
    "tests/fault": ["tests/support", "runtime/fault"],
    "tests/fault/chaos": ["tests/support"],
    "tests/clique": ["tests/support"],
    "tests/program": ["tests/support"],
    "tests/program/fuzz": ["runtime/program/ir"],
    "tests/backends/cpu": ["tests/support", "runtime/backends/cpu/net"],
    "tests/client": ["tests/support", "runtime/client"],
    "tests/clients/cli": ["tests/support", "clients/cli"],
    "tests/clients/nccl": ["clients/common"],
    "tests/clients/python": ["clients/python"],
}

# The runtime shares these with users. It never includes the function table.
SHARED_HEADERS = ("c_api/coterie/kernel", "c_api/coterie/program_limits.h")

# Tests that look inside may include anything. No layer may include them.
EXEMPT = [
    "tests/backends/gpu",
    "tests/bench",
    "tests/c_api",
    "tests/protocol",
    "tests/support/fakes",
]

SOURCE_FOLDERS = ["c_api", "clients", "plugin", "runtime", "tests"]
SOURCE_SUFFIXES = {".c", ".cc", ".cu", ".cuh", ".h", ".hpp", ".inc"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: str) -> str | None:
    """Returns the innermost known folder that holds `path`."""
    holders = [folder for folder in [*LAYERS, *EXEMPT] if path.startswith(folder + "/")]
    return max(holders, key=len, default=None)


def reachable_from(layer: str) -> set[str]:
    return {layer}.union(*(reachable_from(below) for below in LAYERS[layer]))


def resolve(root: Path, source: Path, included: str) -> str | None:
    """Returns what an include names, relative to `root`, or None if it is not ours."""
    for folder in (source.parent, root, root / "c_api"):
        if (folder / included).is_file():
            return os.path.relpath(folder / included, root)
    # A generated header is in the build tree, under the name of its folder here.
    return included if included.split("/")[0] in SOURCE_FOLDERS else None


def violations_in(root: Path, source: Path) -> Iterator[str]:
    name = source.relative_to(root).as_posix()
    layer = layer_of(name)
    if layer in EXEMPT:
        return
    if layer is None:
        yield f"{name}: belongs to no layer"
        return
    allowed = reachable_from(layer)
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        match = INCLUDE.match(line)
        included = resolve(root, source, match[1]) if match else None
        if included is None or included.startswith(SHARED_HEADERS):
            continue
        if layer_of(included) not in allowed:
            yield f"{name}:{number}: {layer} may not include {included}"


def sources(root: Path) -> list[Path]:
    files = (path for folder in SOURCE_FOLDERS for path in (root / folder).rglob("*"))
    return sorted(path for path in files if path.suffix in SOURCE_SUFFIXES)


def forward_violations(root: Path) -> Iterator[str]:
    """Finds classes that a layer declares, and that only layers above or beside it define."""
    defining_layers: dict[str, set[str]] = defaultdict(set)
    declarations = []
    for source in sources(root):
        name = source.relative_to(root).as_posix()
        if (layer := layer_of(name)) is None:
            continue
        for found in cpp_classes.find(source.read_text(encoding="utf-8")):
            if found.is_definition:
                defining_layers[found.name].add(layer)
            elif layer not in EXEMPT:
                declarations.append((name, layer, found))
    for name, layer, found in declarations:
        # Another library's class has no definition here, or one in a fake of that library.
        owners = defining_layers[found.name] - {"tests/support/fakes"}
        if owners and not owners & reachable_from(layer):
            where = " or ".join(sorted(owners))
            yield f"{name}:{found.line}: {layer} may not declare {found.name} of {where}"


def violations(root: Path) -> list[str]:
    by_include = [found for source in sources(root) for found in violations_in(root, source)]
    return [*by_include, *forward_violations(root)]
