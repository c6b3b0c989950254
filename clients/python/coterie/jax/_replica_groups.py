"""Works out which devices take part together in a collective of an HLO module."""

from itertools import pairwise
from typing import Any

import numpy as np

from coterie.jax._hlo import Message


def device_groups(collective: Message, assignment: Any) -> list[list[int]]:
    """The ids of each group's devices, by rank. `assignment[replica, partition]` is such an id.

    What the numbers in a replica group stand for depends on XLA's "group mode".
    """
    if not collective.channel_id:  # Replicas, within each partition.
        scopes = assignment.T
    elif collective.opcode in ("all-to-all", "collective-permute"):  # The reverse.
        scopes = assignment
    elif collective.use_global_device_ids:  # Devices.
        scopes = assignment.reshape(1, -1)
    else:  # Replicas, each with all its partitions.
        scopes = assignment[None]
    groups = _replica_groups(collective) or [list(range(scopes.shape[1]))]
    return [scope[group].ravel().tolist() for scope in scopes for group in groups]


def _replica_groups(collective: Message) -> Any:
    if collective.HasField("mesh_axes_replica_group_list"):
        return _along_mesh_axes(collective.mesh_axes_replica_group_list).tolist()
    if collective.HasField("iota_collective_device_list"):
        iota = collective.iota_collective_device_list
        ids = _iota(iota.iota_reshape_dims, iota.iota_transpose_perm)
        return ids.reshape(iota.num_replica_groups, iota.num_devices_per_group).tolist()
    listed = collective.collective_device_list.replica_groups or collective.replica_groups
    return [list(group.replica_ids) for group in listed]


def _iota(shape: Any, permutation: Any) -> Any:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).transpose(permutation)


def _along_mesh_axes(listed: Message) -> Any:
    mesh = listed.mesh
    sizes = [axis.size for axis in mesh.axes]
    if mesh.HasField("iota_transform"):
        ids = _iota(mesh.iota_transform.reshape_dims, mesh.iota_transform.transpose_perm)
    else:
        ids = np.array(mesh.device_ids or range(np.prod(sizes, dtype=int)))

    # An axis, or a part of one, spans from the product of the sizes before it to the product
    # with its own size. Cutting the flattened mesh at those products makes each a dimension.
    spans = []
    for axis in listed.axes:
        start, size = np.prod(sizes[: axis.mesh_axis_index], dtype=int), sizes[axis.mesh_axis_index]
        if axis.HasField("sub_axis_info"):
            start, size = start * axis.sub_axis_info.pre_size, axis.sub_axis_info.size
        if size > 1:
            spans.append((start, start * size))
    cuts = sorted({1, ids.size, *(cut for span in spans for cut in span)})
    ids = ids.reshape([end // start for start, end in pairwise(cuts)])
    inner = [cuts.index(start) for start, _ in spans]
    group_size = np.prod([ids.shape[dimension] for dimension in inner], dtype=int)
    return np.moveaxis(ids, inner, range(-len(inner), 0)).reshape(-1, group_size)
