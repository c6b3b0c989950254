"""The process group's errors, which name global ranks."""

from collections.abc import Iterable, Sequence

import torch.distributed as dist

import coterie
from coterie.torch._markers import name_markers


class Error(coterie.Error, dist.DistBackendError):
    """A failure in a process group. Its `ranks_at_fault` are global ranks."""

    def __init__(
        self,
        code: coterie.Code,
        message: str,
        ranks_at_fault: Iterable[int] = (),
        devices_at_fault: Iterable[int] = (),
    ) -> None:
        """A process group's device ids are its global ranks."""
        ranks = tuple(ranks_at_fault)
        super().__init__(code, message, ranks, tuple(devices_at_fault) or ranks)


def translate(error: coterie.Error, global_ranks: Sequence[int]) -> Error:
    """Converts to global ranks. `global_ranks` lists the members of the failed clique."""
    if isinstance(error, Error):
        return error
    at_fault = [global_ranks[rank] for rank in error.ranks_at_fault]
    message = name_markers(error.message)
    for rank, global_rank in zip(error.ranks_at_fault, at_fault, strict=True):
        if rank != global_rank:
            message += f"; rank {rank} here is the global rank {global_rank}"
    return Error(error.code, message, sorted(at_fault), error.devices_at_fault)


def unsupported(message: str) -> Error:
    return Error(coterie.Code.UNIMPLEMENTED, message)


def refusal(message: str) -> Error:
    return Error(coterie.Code.INVALID_ARGUMENT, message)
