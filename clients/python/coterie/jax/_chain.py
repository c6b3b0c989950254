"""Replaces instructions of an HLO module with custom calls that run one after another.

XLA runs instructions in any order that their buffers allow, which would pair the wrong calls. So
every call updates one small buffer in place, the token, which holds the device's partition id. An
instruction that makes calls, itself or in a computation, gives the pair of its result and the
token. Loops and branches also take such a pair, and calls take the token as one more parameter.

XLA has already inserted its copies. They stay sufficient, since the chain follows the order of the
instructions and adds no use of any other buffer.
"""

from collections.abc import Mapping
from typing import Any

from coterie.jax._custom_call import TARGET
from coterie.jax._hlo import API_VERSION_TYPED_FFI, Instruction, Message, PrimitiveType, Shape

CONTROL_FLOW = ("while", "conditional", "call")

_TOKEN = Shape(element_type=PrimitiveType.U32, layout={"tail_padding_alignment_in_elements": 1})


def replace(module: Message, configs: Mapping[str, str]) -> None:
    """`configs` gives the attributes of the custom call for each instruction, by its name.

    Only CONTROL_FLOW may lead to those instructions, and no computation may have two callers.
    """
    computations = {computation.id: computation for computation in module.computations}
    # A module lists each computation before its callers.
    chained = set(configs)
    with_calls: set[int] = set()
    for computation in module.computations:
        for instruction in computation.instructions:
            if not with_calls.isdisjoint(instruction.called_computation_ids):
                chained.add(instruction.name)
            if instruction.name in chained:
                with_calls.add(computation.id)

    pending = [(module.entry_computation_id, "entry")]
    while pending:
        identity, role = pending.pop()
        editor = _Editor(computations[identity], role)
        for instruction in editor.instructions:
            if instruction.name in configs:
                editor.add_custom_call(instruction, configs[instruction.name])
            elif instruction.name in chained:
                is_loop = instruction.opcode == "while"
                roles = ("body", "condition") if is_loop else (instruction.opcode,)
                for index, callee in enumerate(instruction.called_computation_ids):
                    pending.append((callee, roles[index % len(roles)]))
                editor.add_control_flow(instruction)
            else:
                editor.keep(instruction)
        editor.finish()


def _with_token(shape: Message) -> Message:
    return Shape(element_type=PrimitiveType.TUPLE, tuple_shapes=[shape, _TOKEN])


class _Editor:
    """Lists the instructions of a computation anew. Each old id keeps its value and its shape."""

    def __init__(self, computation: Message, role: str) -> None:
        self._computation = computation
        self._role = role
        self._listed: list[Message] = []
        self._shapes = {each.id: each.shape for each in computation.instructions}
        self._last_id = max(self._shapes)
        self.instructions = list(computation.instructions)
        """The old instructions that are still to be listed, in order."""

        parameters = [each for each in self.instructions if each.opcode == "parameter"]
        if role == "entry":
            self._token = self._add("partition-id", _TOKEN)
        elif role == "call":
            self._token = self._add("parameter", _TOKEN, parameter_number=len(parameters))
        else:
            (parameter,) = parameters
            self.instructions = [each for each in self.instructions if each.id != parameter.id]
            self._unpack(self._add("parameter", _with_token(parameter.shape)), parameter)

    def keep(self, instruction: Message) -> None:
        self._listed.append(instruction)

    def add_custom_call(self, collective: Message, config: str) -> None:
        operands = [*collective.operand_ids, self._token]
        call = self._add(
            "custom-call",
            _with_token(collective.shape),
            name=collective.name,
            operand_ids=operands,
            control_predecessor_ids=collective.control_predecessor_ids,
            metadata=collective.metadata,
            custom_call_target=TARGET,
            custom_call_api_version=API_VERSION_TYPED_FFI,
            custom_call_has_side_effect=True,
            backend_config=config.encode(),
            output_operand_aliasing=[
                {"output_shape_index": [1], "operand_index": len(operands) - 1}
            ],
        )
        self._unpack(call, collective)

    def add_control_flow(self, old: Message) -> None:
        operands = list(old.operand_ids)
        if old.opcode == "call":
            operands.append(self._token)
        else:
            # A conditional's first operand chooses the branch.
            first = int(old.opcode == "conditional")
            operands[first:] = map(self._pack, operands[first:])
        new = Instruction()
        new.CopyFrom(old)
        for field in ("operand_ids", "sharding", "original_value"):
            new.ClearField(field)
        new.operand_ids.extend(operands)
        new.shape.CopyFrom(_with_token(old.shape))
        new.id = self._last_id = self._last_id + 1
        self._listed.append(new)
        self._unpack(new.id, old)

    def finish(self) -> None:
        computation = self._computation
        if self._role not in ("entry", "condition"):
            computation.root_id = self._pack(computation.root_id)
        if self._role != "entry":
            computation.ClearField("program_shape")
        computation.ClearField("instructions")
        computation.instructions.extend(self._listed)

    def _add(self, opcode: str, shape: Message, **fields: Any) -> int:
        self._last_id += 1
        own = {"id": self._last_id, "name": f"coterie_{self._computation.id}_{len(self._listed)}"}
        self._listed.append(Instruction(opcode=opcode, shape=shape, **own | fields))
        return int(self._listed[-1].id)

    def _pack(self, value: int) -> int:
        shape = _with_token(self._shapes[value])
        return self._add("tuple", shape, operand_ids=[value, self._token])

    def _unpack(self, pair: int, old: Message) -> None:
        self._add("get-tuple-element", old.shape, operand_ids=[pair], tuple_index=0, id=old.id)
        self._token = self._add("get-tuple-element", _TOKEN, operand_ids=[pair], tuple_index=1)
