"""torch's collectives, as calls on a communicator.

Each function takes its tensors into `operands`, and gives what launches the call. torch lets an
input overlap an output in any way, so a tensor is copied unless the call can work in place.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

import coterie
from coterie import Array
from coterie.torch import _markers as markers
from coterie.torch._errors import refusal
from coterie.torch._reductions import Reduction
from coterie.torch._tensors import Launch, Operands, overlaps, plain_array

Operation = Callable[..., Launch]


def grouped(launches: Sequence[Launch]) -> Launch:
    def launch(communicator: coterie.Communicator) -> coterie.Event:
        with communicator.group() as event:
            for part in launches:
                part(communicator)
        return event

    return launches[0] if len(launches) == 1 else launch


def coalesced(operands: Operands, operation: Operation, calls: Sequence[Sequence[Any]]) -> Launch:
    return grouped([operation(operands, *arguments) for arguments in calls])


def coalesced_with_outputs(
    operands: Operands, operation: Operation, calls: Sequence[Sequence[Any]]
) -> Launch:
    """For calls that begin with an output and an input. As in Gloo, all inputs are read first."""
    spans = sorted(
        (array.address, array.address + array.nbytes, index)
        for index, (out, *_) in enumerate(calls)
        if (array := plain_array(out)) is not None and array.nbytes != 0
    )

    def read_first(index: int, tensor: Tensor) -> Tensor:
        if (array := plain_array(tensor)) is None:
            return tensor
        # Outputs that overlap each other are written later, so only the neighbours matter.
        first = max(bisect(spans, (array.address,)) - 1, 0)
        nearby = spans[first : bisect(spans, (array.address + array.nbytes,))]
        if not any(end > array.address and other != index for _, end, other in nearby):
            return tensor
        copy = torch.empty_like(tensor)
        operands.kept.append(array.owner)
        operands.before.append(partial(copy.copy_, tensor.data))
        return copy

    safe = [(out, read_first(i, tensor), *rest) for i, (out, tensor, *rest) in enumerate(calls)]
    return coalesced(operands, operation, safe)


def all_reduce(operands: Operands, tensor: Tensor, op: Reduction) -> Launch:
    out = operands.output(tensor, is_read=True)
    addend = operands.addend(tensor, op, out)
    return _reducing(op, out, lambda c: c.all_reduce(addend, out, reduction=op.name))


def reduce(operands: Operands, tensor: Tensor, op: Reduction, root: int) -> Launch:
    out = operands.output(tensor, is_read=True)
    addend = operands.addend(tensor, op, out)
    return _reducing(op, out, lambda c: c.reduce(addend, out, root=root, reduction=op.name))


def broadcast(operands: Operands, tensor: Tensor, root: int, rank: int) -> Launch:
    if rank == root:
        operands.results.append(tensor)
    array = operands.input(tensor) if rank == root else operands.output(tensor)
    return lambda communicator: communicator.broadcast(array, root=root)


def all_gather(operands: Operands, out: Tensor, tensor: Tensor, rank: int) -> Launch:
    _check_types(tensor, [out])
    _check_blocks(out, tensor)
    whole = operands.output(out)
    is_in_place = tensor.data_ptr() == whole.address + rank * tensor.nbytes
    array = operands.input(tensor, must_copy=not is_in_place and overlaps(tensor, [whole]))
    return lambda communicator: communicator.all_gather(array, whole)


def all_gather_list(
    operands: Operands, outs: Sequence[Tensor], tensor: Tensor, rank: int
) -> Launch:
    _check_types(tensor, outs)
    _check_shapes(tensor, outs[rank : rank + 1])
    blocks = [operands.output(out) for out in outs]
    array = operands.input(tensor, must_copy=_is_misplaced(tensor, blocks, rank))
    return lambda communicator: communicator.all_gather_v(array, blocks)


def reduce_scatter(
    operands: Operands, out: Tensor, tensor: Tensor, op: Reduction, rank: int
) -> Launch:
    _check_types(tensor, [out])
    _check_blocks(tensor, out)
    whole = operands.addend(tensor, op)
    is_in_place = out.data_ptr() == whole.address + rank * out.nbytes
    array = operands.output(out, must_copy=not is_in_place and overlaps(out, [whole]))
    return _reducing(op, array, lambda c: c.reduce_scatter(whole, array, reduction=op.name))


def reduce_scatter_list(
    operands: Operands, out: Tensor, tensors: Sequence[Tensor], op: Reduction, rank: int
) -> Launch:
    _check_types(out, tensors)
    _check_shapes(out, tensors[rank : rank + 1])
    blocks = [operands.addend(tensor, op) for tensor in tensors]
    array = operands.output(out, must_copy=_is_misplaced(out, blocks, rank))
    return _reducing(op, array, lambda c: c.reduce_scatter_v(blocks, array, reduction=op.name))


def gather(operands: Operands, outs: Sequence[Tensor] | None, tensor: Tensor, root: int) -> Launch:
    """`outs` is None except on the root."""
    _check_types(tensor, outs or ())
    _check_shapes(tensor, outs or ())
    return _gather(operands, outs and [operands.output(out) for out in outs], tensor, root)


def gather_single(
    operands: Operands, out: Tensor, tensor: Tensor, root: int, rank: int, size: int
) -> Launch:
    blocks = _split(operands.output(out), [], size, out.numel()) if rank == root else None
    return _gather(operands, blocks, tensor, root)


def _gather(operands: Operands, blocks: Any, tensor: Tensor, root: int) -> Launch:
    array = operands.input(tensor, must_copy=_is_misplaced(tensor, blocks or [], root))
    return lambda communicator: communicator.gather(array, blocks, root=root)


def scatter(operands: Operands, out: Tensor, tensors: Sequence[Tensor] | None, root: int) -> Launch:
    """`tensors` is None except on the root."""
    _check_types(out, tensors or ())
    _check_shapes(out, tensors or ())
    blocks = None if tensors is None else [operands.input(tensor) for tensor in tensors]
    array = operands.output(out, must_copy=_is_misplaced(out, blocks or [], root))
    return lambda communicator: communicator.scatter(blocks, array, root=root)


def all_to_all_list(
    operands: Operands, outs: Sequence[Tensor], tensors: Sequence[Tensor]
) -> Launch:
    _check_types(tensors[0], [*tensors, *outs])
    recvs = [operands.output(out) for out in outs]
    sends = [operands.input(tensor, must_copy=overlaps(tensor, recvs)) for tensor in tensors]
    return lambda communicator: communicator.all_to_all_v(sends, recvs)


def all_to_all(
    operands: Operands,
    out: Tensor,
    tensor: Tensor,
    out_splits: Sequence[int],
    splits: Sequence[int],
    size: int,
) -> Launch:
    """It is always the uneven call, since a rank with no split sizes may meet one that has them."""
    _check_types(tensor, [out])
    if 0 in (tensor.dim(), out.dim()):
        raise refusal("all_to_all_single splits the first dimension, which a scalar lacks")
    whole_out = operands.output(out)
    whole = operands.input(tensor, must_copy=overlaps(tensor, [whole_out]))
    sends = _split(whole, splits, size, len(tensor))
    recvs = _split(whole_out, out_splits, size, len(out))
    return lambda communicator: communicator.all_to_all_v(sends, recvs)


def transfer(operands: Operands, tensor: Tensor, peer: int, is_send: bool) -> Launch:
    """A send or a receive that runs in the order made, as on a GPU."""
    if is_send:
        array = operands.input(tensor)
        return lambda communicator: communicator.send(array, peer)
    out = operands.output(tensor)
    return lambda communicator: communicator.recv(out, peer)


def _reducing(op: Reduction, out: Array, launch: Launch) -> Launch:
    if op.factor is None:
        return launch
    return markers.marked(markers.PREMUL_SUM, out.device_ordinal, launch)


def _is_misplaced(tensor: Tensor, blocks: list[Array], own: int) -> bool:
    """Whether the tensor overlaps the blocks other than by being this rank's own block."""
    is_own = own < len(blocks) and tensor.data_ptr() == blocks[own].address
    return overlaps(tensor, blocks[:own] + blocks[own + 1 :] if is_own else blocks)


def _check_types(tensor: Tensor, others: Sequence[Tensor]) -> None:
    """The plugin would take two types that it lacks for the same bytes."""
    for other in others:
        if other.dtype is not tensor.dtype:
            raise refusal(f"the tensors of a call have the types {tensor.dtype} and {other.dtype}")


def _check_shapes(tensor: Tensor, others: Sequence[Tensor]) -> None:
    """Gloo takes another shape for a mistake, while NCCL's users may rely on the size alone."""
    for other in others:
        if other.shape != tensor.shape and tensor.is_cpu:
            shapes = f"{list(tensor.shape)} and {list(other.shape)}"
            raise refusal(f"tensors that must be alike have the shapes {shapes}")


def _check_blocks(whole: Tensor, block: Tensor) -> None:
    """The blocks must be concatenated or stacked along the first dimension, or be flattened."""
    rows = (block.shape[1:], block.shape)
    if whole.dim() > 1 and block.dim() > 1 and whole.shape[1:] not in rows and whole.is_cpu:
        shapes = f"{list(whole.shape)} does not divide into blocks of {list(block.shape)}"
        raise refusal(f"a tensor of the shape {shapes}")


def _split(array: Array, splits: Sequence[int], size: int, num_rows: int) -> list[Array]:
    if not splits and num_rows % size != 0:
        raise refusal(f"{num_rows} rows do not divide among {size} ranks")
    splits = splits or [num_rows // size] * size
    if len(splits) != size or sum(splits) != num_rows or min(splits) < 0:
        raise refusal(
            f"the split sizes {list(splits)} must divide {num_rows} rows among {size} ranks"
        )
    row = array.size // max(num_rows, 1)
    starts = accumulate(splits, initial=0)
    return [
        array.part(start * row, length * row) for start, length in zip(starts, splits, strict=False)
    ]
