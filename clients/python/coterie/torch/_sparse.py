"""The all-reduce of sparse tensors, which gathers every rank's entries and adds them locally."""

import torch
from torch import Tensor

import coterie
from coterie.torch import _markers as markers
from coterie.torch import _operations as operations
from coterie.torch._cliques import GroupCliques
from coterie.torch._errors import Error, refusal
from coterie.torch._reductions import Reduction
from coterie.torch._work import Work

# Ranks first exchange a header: the number of entries, and then the tensor's layout.
_HEADER_SIZE = 32


def all_reduce(cliques: GroupCliques, tensor: Tensor, op: Reduction) -> Work:
    """It waits for the other ranks, since the result's size depends on their entries."""
    if op != Reduction("sum"):
        raise refusal("sparse tensors can only be summed; use ReduceOp.SUM")
    own = tensor.detach().coalesce()
    indices, values = own.indices(), own.values()
    counts = _exchange_counts(cliques, own)
    all_indices = _gather(cliques, indices.T, counts).T
    total = torch.sparse_coo_tensor(
        all_indices, _gather(cliques, values, counts), own.shape, check_invariants=False
    ).coalesce()
    with torch.no_grad():
        tensor.copy_(total)
    return Work([tensor])


def _exchange_counts(cliques: GroupCliques, tensor: Tensor) -> list[int]:
    header = [tensor._nnz(), tensor.sparse_dim(), tensor.dim(), *tensor.shape]
    if len(header) > _HEADER_SIZE:
        raise refusal(f"a sparse tensor can have at most {_HEADER_SIZE - 3} dimensions")
    header += [0] * (_HEADER_SIZE - len(header))
    ranks = cliques.config.global_ranks
    own = torch.tensor([header], device=tensor.device)
    headers: list[list[int]] = _gather(cliques, own, [1] * len(ranks), is_first=True).tolist()
    for rank, other in zip(ranks, headers, strict=True):
        if other[1:] != header[1:]:
            sides = f"{_describe(header)} here, but {_describe(other)} on the global rank {rank}"
            raise Error(coterie.Code.FAILED_PRECONDITION, f"ranks disagree: {sides}", [rank])
    return [other[0] for other in headers]


def _describe(header: list[int]) -> str:
    _, num_sparse, num_dimensions, *shape = header
    return f"a sparse all-reduce of size {shape[:num_dimensions]} and sparse_dim {num_sparse}"


def _gather(
    cliques: GroupCliques, rows: Tensor, counts: list[int], *, is_first: bool = False
) -> Tensor:
    """Every rank's rows, in the order of the ranks."""
    everyone = rows.new_empty((sum(counts), *rows.shape[1:]))
    operands = cliques.operands(rows)
    launch = operations.all_gather_list(operands, everyone.split(counts), rows, cliques.config.rank)
    if is_first:
        launch = markers.marked(markers.SPARSE, operands.ordinal, launch)
    cliques.runner(operands.ordinal).run(operands, launch)
    return everyone
