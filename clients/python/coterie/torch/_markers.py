"""Lets ranks compare the two calls that the plugin lacks, and that are made of other calls.

Each begins with a marker: an empty bitwise all-reduce of bools, which no program has a use for. A
rank that makes another call disagrees with the marker, and the error gives the user's call.
"""

from collections.abc import Callable

import coterie

PREMUL_SUM, SPARSE = "and", "xor"
_NAMES = {PREMUL_SUM: "a reduction with PREMUL_SUM", SPARSE: "a sparse all_reduce"}

_Launch = Callable[[coterie.Communicator], coterie.Event]


def marked(marker: str, ordinal: int | None, launch: _Launch) -> _Launch:
    def launch_after_marker(communicator: coterie.Communicator) -> coterie.Event:
        communicator.all_reduce(coterie.Array(0, 0, "bool", ordinal), reduction=marker)
        return launch(communicator)

    return launch_after_marker


def name_markers(message: str) -> str:
    for marker, name in _NAMES.items():
        message = message.replace(f"all_reduce(bool, count 0, {marker})", name)
    return message
