"""Tensors in symmetric memory."""

import math
import weakref
from collections.abc import Sequence

import torch
import torch.distributed as dist

import coterie
from coterie.torch._errors import refusal, translate
from coterie.torch._methods import methods_of


class _Registered(coterie.Allocation):
    """An allocation that stays registered as symmetric memory for as long as a tensor views it."""

    def __init__(self, clique: coterie.Clique, nbytes: int) -> None:
        communicator = coterie.Communicator(clique)
        super().__init__(clique.client, nbytes, device_ordinal=communicator.device_ordinal or 0)
        array, registration = self.array, coterie.SymmetricMemory(communicator, self)
        self.array = coterie.Array(
            array.address, array.size, "u8", array.device_ordinal, owner=(array, registration)
        )
        if self.array.device_ordinal is not None:
            # torch's kernels may still be using it when its last tensor goes.
            weakref.finalize(self, torch.cuda.synchronize, self.array.device_ordinal).atexit = False


def empty_symmetric(
    size: int | Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | str | int | None = None,
    group: dist.ProcessGroup | None = None,
) -> torch.Tensor:
    """Like `torch.empty`, in memory that the group's collectives reach without staging.

    It is collective. In each later call, every rank must pass the same part of this tensor, or
    none must.
    """
    model = torch.empty(0, dtype=dtype, device=device)
    chosen = group or dist.group.WORLD
    if not isinstance(chosen, dist.ProcessGroup) or not (ours := methods_of(chosen, model.device)):
        raise refusal('symmetric memory needs a process group of the backend "coterie"')
    shape = (size,) if isinstance(size, int) else tuple(size)
    if min(shape, default=0) < 0:
        raise refusal(f"a tensor cannot have the size {shape}")
    nbytes = math.prod(shape) * model.itemsize
    if nbytes == 0:
        return model.new_empty(shape)
    runner = ours._cliques.runner(model.device.index if model.is_cuda else None)
    try:
        with runner.lock:
            runner.drain()
            memory = _Registered(runner.clique, nbytes)
    except coterie.Error as error:
        raise translate(error, runner.clique.key.devices) from None
    if model.is_cuda:
        data = torch.as_tensor(memory, device=model.device)
    else:
        data = torch.frombuffer(memory.host_view(), dtype=torch.uint8)
    return model.set_(data.untyped_storage(), 0, shape)
