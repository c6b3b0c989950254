"""Chooses the collectives of an HLO module that Coterie takes, and turns them into custom calls.

Every choice follows from the module and from where its devices are, which all processes know alike.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.jax import _chain, _custom_call
from coterie.jax._hlo import Message, PrimitiveType, has_unknown_fields
from coterie.jax._machines import Machine
from coterie.jax._replica_groups import device_groups

_MAX_RANKS = 4096
_MAX_RANKS_ON_MACHINE = 64
_KINDS = {
    "all-reduce": "all_reduce",
    "all-gather": "all_gather",
    "reduce-scatter": "reduce_scatter",
    "all-to-all": "all_to_all",
    "collective-permute": "permute",
}
# The opcodes of whatever waits for other devices start like these.
_COLLECTIVES = ("all-", "collective-", "reduce-scatter", "ragged-all-to-all")
_DTYPES = {
    **{each: each.name.lower() for each in PrimitiveType if each != PrimitiveType.TUPLE},
    PrimitiveType.PRED: "bool",
}
_REDUCTIONS = {"add": "sum", "multiply": "product", "minimum": "min", "maximum": "max"}
_REDUCTIONS |= {name: name for name in ("and", "or", "xor")}


@dataclass(frozen=True)
class Outcome:
    num_taken: int
    reasons: list[str]
    """Why each other collective stays with XLA."""


class _NotTakenError(Exception):
    """A collective stays with XLA. The message says why."""


def rewrite(module: Message, machines: Mapping[int, Machine]) -> Outcome:
    """Edits the module. `machines` names the machine of each of its devices, by id."""
    columns = module.device_assignment.computation_devices
    assignment = np.array([list(column.replica_device_ids) for column in columns]).T
    computations = {computation.id: computation for computation in module.computations}
    reachable = set(_reachable(module.entry_computation_id, computations))
    calls, reasons = {}, []
    for computation in module.computations:
        instructions = computation.instructions
        collectives = [each for each in instructions if each.opcode.startswith(_COLLECTIVES)]
        shapes = {each.id: each.shape for each in instructions} if collectives else {}
        for collective in collectives:
            try:
                _require(computation.id in reachable, "it is in an unknown kind of control flow")
                call = _describe(collective, shapes, computations, assignment)
                _check_groups(call["groups"], machines)
                calls[collective.name] = call
            except _NotTakenError as reason:
                reasons.append(f"XLA keeps its {collective.opcode}, since {reason}")

    # XLA runs programs in order only if they have the same devices, so others get other cliques.
    shared: dict[str, Any] = {
        "communication_id": _digest(str(sorted(machines)).encode(), 7) + 1,
        # XLA's own collectives block its threads, and are not in the chain. If these calls blocked
        # too, two devices that ran one of each kind in opposite orders would deadlock.
        "may_block": not reasons,
        "partitions": {int(device): place[1] for place, device in np.ndenumerate(assignment)},
    }
    if calls:
        summary = str((module.name, sorted(map(str, calls.values())))).encode()
        shared["digests"] = _digest(summary, 4), _digest(module.SerializeToString(), 4)
        configs = {name: _custom_call.attributes(**call, **shared) for name, call in calls.items()}
        _chain.replace(module, configs)
    return Outcome(len(calls), reasons)


def _digest(data: bytes, num_bytes: int) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:num_bytes], "little")


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise _NotTakenError(reason)


def _reachable(entry: int, computations: dict[int, Message]) -> Iterator[int]:
    """The computations through which a token can be threaded."""
    callers = Counter(
        callee
        for computation in computations.values()
        for instruction in computation.instructions
        for callee in instruction.called_computation_ids
    )
    pending = [entry]
    while pending:
        yield (identity := pending.pop())
        for instruction in computations[identity].instructions:
            callees = instruction.called_computation_ids
            if instruction.opcode in _chain.CONTROL_FLOW and all(callers[c] == 1 for c in callees):
                pending.extend(callees)


def _describe(
    collective: Message,
    shapes: dict[int, Message],
    computations: dict[int, Message],
    assignment: Any,
) -> dict[str, Any]:
    """The arguments of `_custom_call.attributes` that differ from call to call."""
    _require(collective.opcode in _KINDS, "Coterie has no such operation")
    operands = [shapes[operand] for operand in collective.operand_ids]
    results = collective.shape.tuple_shapes or [collective.shape]
    # A field of a later XLA might change what the instruction means.
    _require(
        len(operands) == len(results) and not any(map(has_unknown_fields, [collective, *operands])),
        "Coterie does not know this form of it",
    )
    for operand, result in zip(operands, results, strict=True):
        _require(
            operand.element_type == result.element_type and operand.element_type in _DTYPES,
            "Coterie lacks its element type",
        )
        _require(_is_contiguous(operand, result, collective.dimensions), "its layout is unusual")
    dtypes = [_DTYPES[operand.element_type] for operand in operands]
    call = {
        "kind": _KINDS[collective.opcode],
        "dtypes": dtypes,
        "groups": device_groups(collective, assignment),
        "pairs": [(pair.source, pair.target) for pair in collective.source_target_pairs],
    }
    for reducer in collective.called_computation_ids:
        call["reduction"] = _reduction(computations[reducer], dtypes)
    return call


def _is_contiguous(operand: Message, result: Message, divided: Sequence[int]) -> bool:
    """Whether both are laid out alike, and each rank's block of the `divided` dimension is whole.

    XLA's layout assignment sees to that on the CPU.
    """
    orders = [
        [
            axis
            for axis in shape.layout.minor_to_major
            if shape.dimensions[axis] > 1 or axis in divided
        ]
        for shape in (operand, result)
    ]
    is_dynamic = any(operand.is_dynamic_dimension) or any(result.is_dynamic_dimension)
    return not is_dynamic and orders[0] == orders[1] and all(orders[0][-1] == d for d in divided)


def _reduction(reducer: Message, dtypes: Sequence[str]) -> str:
    parameters = [each.id for each in reducer.instructions if each.opcode == "parameter"]
    (root,) = (each for each in reducer.instructions if each.id == reducer.root_id)
    reduction = _REDUCTIONS.get(root.opcode, "")
    is_complex = not {"c64", "c128"}.isdisjoint(dtypes)
    _require(
        reduction
        and sorted(root.operand_ids) == sorted(parameters)
        and not (is_complex and reduction in ("min", "max")),
        "Coterie lacks its reduction",
    )
    return reduction


def _check_groups(groups: list[list[int]], machines: Mapping[int, Machine]) -> None:
    members = sorted(device for group in groups for device in group)
    _require(members == sorted(machines), "its groups do not hold each device once")
    for group in groups:
        _require(len(group) <= _MAX_RANKS, f"a group has more than {_MAX_RANKS} devices")
        sizes = Counter(machines[device].name for device in group)
        _require(
            max(sizes.values(), default=0) <= _MAX_RANKS_ON_MACHINE,
            f"a group has more than {_MAX_RANKS_ON_MACHINE} devices on one machine",
        )
        _require(
            len(sizes) == 1 or all(machines[device].has_ucx for device in group),
            "a group spans machines, and one of them lacks UCX 1.13 or later; install coterie[ucx]",
        )
