"""The part of XLA's protobuf schema for HLO modules that the rewriting needs.

jaxlib has no Python classes for it. Fields that are left out here pass through unchanged, and a
test compares the others with the schema that is compiled into jaxlib.
"""

import enum
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# Each field has its number and its type. A list is a repeated field. An enum is declared as its
# number, and a message that is never looked into as its bytes.
SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "HloModuleProto": {
        "name": (1, "string"),
        "computations": (3, ["HloComputationProto"]),
        "entry_computation_id": (6, "int64"),
        "device_assignment": (15, "DeviceAssignmentProto"),
    },
    "DeviceAssignmentProto": {"computation_devices": (3, ["ComputationDevice"])},
    "ComputationDevice": {"replica_device_ids": (1, ["int64"])},
    "HloComputationProto": {
        "instructions": (2, ["HloInstructionProto"]),
        "program_shape": (4, "bytes"),
        "id": (5, "int64"),
        "root_id": (6, "int64"),
    },
    "HloInstructionProto": {
        "name": (1, "string"),
        "opcode": (2, "string"),
        "shape": (3, "ShapeProto"),
        "metadata": (7, "bytes"),
        "parameter_number": (9, "int64"),
        "tuple_index": (13, "int64"),
        "dimensions": (14, ["int64"]),
        "channel_id": (26, "int64"),
        "custom_call_target": (28, "string"),
        "id": (35, "int64"),
        "operand_ids": (36, ["int64"]),
        "control_predecessor_ids": (37, ["int64"]),
        "called_computation_ids": (38, ["int64"]),
        "sharding": (40, "bytes"),
        "backend_config": (43, "bytes"),
        "replica_groups": (49, ["ReplicaGroup"]),
        "source_target_pairs": (52, ["SourceTarget"]),
        "constrain_layout": (56, "bool"),
        "parameter_replication": (61, "bytes"),
        "custom_call_has_side_effect": (65, "bool"),
        "frontend_attributes": (68, "bytes"),
        "use_global_device_ids": (71, "bool"),
        "output_operand_aliasing": (74, ["OutputOperandAliasing"]),
        "custom_call_api_version": (77, "int32"),
        "statistics_viz": (82, "bytes"),
        "collective_device_list": (87, "CollectiveDeviceListProto"),
        "original_value": (88, "bytes"),
        "result_accuracy": (91, "bytes"),
        "iota_collective_device_list": (92, "IotaReplicaGroupListProto"),
        "mesh_axes_replica_group_list": (93, "MeshAxesReplicaGroupListProto"),
        "backend_config_payload": (99, "bytes"),
    },
    "ShapeProto": {
        "element_type": (2, "int32"),
        "dimensions": (3, ["int64"]),
        "tuple_shapes": (4, ["ShapeProto"]),
        "layout": (5, "LayoutProto"),
        "is_dynamic_dimension": (6, ["bool"]),
    },
    "LayoutProto": {
        "minor_to_major": (1, ["int64"]),
        "tail_padding_alignment_in_elements": (16, "int64"),
    },
    "OutputOperandAliasing": {"output_shape_index": (1, ["int64"]), "operand_index": (2, "int64")},
    "SourceTarget": {"source": (1, "int64"), "target": (2, "int64")},
    "ReplicaGroup": {"replica_ids": (1, ["int64"])},
    "CollectiveDeviceListProto": {"replica_groups": (1, ["ReplicaGroup"])},
    "IotaReplicaGroupListProto": {
        "num_replica_groups": (1, "int64"),
        "num_devices_per_group": (2, "int64"),
        "iota_reshape_dims": (3, ["int64"]),
        "iota_transpose_perm": (4, ["int32"]),
    },
    "MeshAxesReplicaGroupListProto": {"mesh": (1, "MeshProto"), "axes": (2, ["AxisRefProto"])},
    "MeshProto": {
        "axes": (1, ["MeshAxis"]),
        "device_ids": (2, ["int64"]),
        "iota_transform": (3, "IotaTransform"),
    },
    "MeshAxis": {"name": (1, "string"), "size": (2, "int64")},
    "IotaTransform": {"reshape_dims": (1, ["int64"]), "transpose_perm": (2, ["int64"])},
    "AxisRefProto": {"mesh_axis_index": (1, "int64"), "sub_axis_info": (2, "SubAxis")},
    "SubAxis": {"pre_size": (1, "int64"), "size": (2, "int64")},
}


class PrimitiveType(enum.IntEnum):
    """XLA's element types. Apart from PRED and TUPLE, Coterie has the same names."""

    PRED = 1
    S8 = 2
    S16 = 3
    S32 = 4
    S64 = 5
    U8 = 6
    U16 = 7
    U32 = 8
    U64 = 9
    F16 = 10
    F32 = 11
    F64 = 12
    TUPLE = 13
    C64 = 15
    BF16 = 16
    C128 = 18
    F8E5M2 = 19
    F8E4M3FN = 20


API_VERSION_TYPED_FFI = 4


def _make_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="hlo.proto", syntax="proto2")
    for message, fields in SCHEMA.items():
        declared = file.message_type.add(name=message)
        for name, (number, given) in fields.items():
            label, kind = ("REPEATED", given[0]) if isinstance(given, list) else ("OPTIONAL", given)
            typed = {"type_name": kind} if kind in SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            declared.field.add(name=name, number=number, label=f"LABEL_{label}", **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_pool = _make_pool()
Module, Instruction, Shape = (
    message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))
    for name in ("HloModuleProto", "HloInstructionProto", "ShapeProto")
)


def has_unknown_fields(message: Message) -> bool:
    """Whether it, or a message within it, has a field that SCHEMA lacks."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return bool(known.ByteSize() != message.ByteSize())
