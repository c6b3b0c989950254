"""The attributes of the custom call that the native handlers run."""

from collections.abc import Mapping, Sequence

from coterie._arrays import ELEMENT_SIZES
from coterie._plugin import constant

TARGET = "coterie_collective"


def attributes(
    kind: str,
    dtypes: Sequence[str],
    groups: Sequence[Sequence[int]],
    *,
    reduction: str = "sum",
    pairs: Sequence[tuple[int, int]] = (),
    communication_id: int = 0,
    may_block: bool = False,
    partitions: Mapping[int, int] | None = None,
    digests: tuple[int, int] = (0, 0),
) -> str:
    """Gives them as an MLIR dictionary, which native/xla/call.cc reads.

    The call has an operand and a result for each of `dtypes`, and then a token. `groups` holds the
    ids of devices, and `pairs` the source and target ranks of a permute. Without `may_block`, a
    call on the CPU waits on a thread of its own. With `partitions`, the token holds the device's
    partition id, and the call fails unless that is the one given here. The devices then also
    compare their launches, by the `digests` that XlaCall::Program describes.
    """
    devices = [device for group in groups for device in group]
    sources = {target: source for source, target in pairs}
    lists = {
        "kind": [constant("THUNK", kind)],
        "element_types": [constant("TYPE", dtype) for dtype in dtypes],
        "element_sizes": [ELEMENT_SIZES[dtype] for dtype in dtypes],
        "groups": devices,
        "group_sizes": [len(group) for group in groups],
        "reduction": [constant("REDUCTION", reduction)],
        "communication_id": [communication_id],
        "may_block": [int(may_block)],
    }
    if kind == "permute":
        lists["sources"] = [sources.get(rank, -1) for rank in range(len(groups[0]))]
    if partitions:
        lists["partitions"] = [partitions[device] for device in devices]
        lists |= {"calls_digest": [digests[0]], "module_digest": [digests[1]]}
    entries = (f"{name} = array<i64: {', '.join(map(str, row))}>" for name, row in lists.items())
    return "{" + ", ".join(entries) + "}"
