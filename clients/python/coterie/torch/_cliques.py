"""All the cliques of one process group, each formed as early as it can be."""

import atexit
import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

import coterie
from coterie._native import await_at_exit
from coterie.torch._config import GroupConfig
from coterie.torch._cpu import CpuRunner
from coterie.torch._deadline import Deadline
from coterie.torch._errors import Error, refusal, unsupported
from coterie.torch._gpu import GpuRunner, await_event
from coterie.torch._runner import Runner
from coterie.torch._tensors import Operands

_logger = logging.getLogger("coterie")
# The codes with which "host" refuses a clique that is too large, or has no network to use.
_NO_CPU_CODES = (coterie.Code.INVALID_ARGUMENT, coterie.Code.FAILED_PRECONDITION)


class GroupCliques:
    """Owns a process group's runners.

    The constructor is collective, and forms the CPU clique. A GPU clique is formed by its first
    call, since only a tensor shows which GPU the rank uses.
    """

    def __init__(self, config: GroupConfig) -> None:
        self.config = config
        self.cpu: CpuRunner | None = None
        self._why_no_cpu = ""
        self._forming = threading.Lock()
        # As in torch's NCCL backend, a pair has a clique for the transfers that are not batched.
        self._gpu_runners: dict[int | None, GpuRunner] = {}
        self.all_reduce_shortcuts: list[Callable[[Any, Any], Any]] = []
        """Each takes torch's arguments, and gives NotImplemented for a call that it leaves."""
        try:
            self.cpu = CpuRunner(config.form_clique(None))
            self.all_reduce_shortcuts.append(self.cpu.shortcut.call)
        except Error as error:
            # A job with GPUs must not need UCX. All ranks get the same error.
            has_no_network = (
                "network_interface" in error.message and error.code != coterie.Code.INVALID_ARGUMENT
            )
            if has_no_network or "UCX" in error.message:
                if not torch.cuda.is_available():
                    raise
                # Lacking UCX is usual there, but a network that does not work is not.
                if has_no_network:
                    _logger.warning("CPU tensors will go through the GPUs: %s", error.message)
            elif error.code not in _NO_CPU_CODES or error.ranks_at_fault:
                raise
            elif not torch.cuda.is_available():
                raise unsupported(f'use a "gloo" group here: {error.message}') from None
            self._why_no_cpu = error.message
        _open.add(self)

    @property
    def gpu_ordinal(self) -> int | None:
        return next((runner.ordinal for runner in self._gpu_runners.values()), None)

    def operands(self, tensor: Tensor) -> Operands:
        """For a call on the tensor's device. With no CPU clique, the GPU carries CPU tensors."""
        if tensor.is_cpu:
            if self.cpu is not None:
                return Operands(tensor.device, None)
            ordinal = self.gpu_ordinal
            return Operands(
                tensor.device, torch.cuda.current_device() if ordinal is None else ordinal, True
            )
        if tensor.is_cuda:
            return Operands(tensor.device, tensor.get_device())
        raise unsupported(
            f"Coterie takes tensors on the CPU or CUDA; move them from {tensor.device}"
        )

    def runner(self, ordinal: int | None, peer: int | None = None) -> Runner:
        """The runner on GPU `ordinal`, or on the CPU for None.

        On a GPU, `peer` selects the clique of this rank and that peer in place of the whole group.
        """
        if ordinal is None:
            if self.cpu is None:
                raise unsupported(f"this group needs CUDA tensors here: {self._why_no_cpu}")
            return self.cpu
        if peer not in self._gpu_runners:
            rank = self.config.rank
            pair = None if peer is None else (min(rank, peer), max(rank, peer))
            with self._forming:
                if peer not in self._gpu_runners:
                    formed = GpuRunner(self.config.form_clique(ordinal, pair), ordinal)
                    self._gpu_runners[peer] = formed
                    if peer is None:
                        self.all_reduce_shortcuts.insert(0, formed.shortcut)
        runner = self._gpu_runners[peer]
        if ordinal != runner.ordinal:
            raise refusal(
                f"this rank uses GPU {runner.ordinal} here; use a new_group for GPU {ordinal}"
            )
        return runner

    def synchronize_gpu(self, deadline: Deadline | None = None) -> None:
        """Waits for the current stream and the group's GPU collectives, and raises any failure."""
        if (ordinal := self.gpu_ordinal) is not None:
            await_event(torch.cuda.current_stream(ordinal).record_event(), deadline)
        for peer, runner in list(self._gpu_runners.items()):
            # A pair's receive may be for a send that its peer makes after the barrier.
            if peer is None:
                runner.drain(deadline)
            runner.clique.check_health()

    def close(self) -> None:
        """Lets the calls in flight finish, since other ranks may need them.

        A rank that is handling an exception does not wait here, since it may be about to exit.
        """
        if sys.exc_info()[1] is not None:
            self.finish_at_exit()
            return
        _open.discard(self)
        for runner in self.runners():
            runner.drain()
        for event in self.cpu.detach() if self.cpu else ():
            with suppress(coterie.Error):
                event.wait()

    def finish_at_exit(self) -> None:
        """A process that succeeds waits for its calls in flight. One that fails exits at once."""
        _open.discard(self)
        for runner in self.runners():
            for event in runner.detach():
                await_at_exit(event)

    def runners(self, *, with_pairs: bool = True) -> list[Runner]:
        on_gpu = self._gpu_runners.values() if with_pairs else [self._gpu_runners.get(None)]
        return [runner for runner in (self.cpu, *on_gpu) if runner is not None]


_open: weakref.WeakSet[GroupCliques] = weakref.WeakSet()
os.register_at_fork(after_in_child=_open.clear)


@atexit.register
def _finish_at_exit() -> None:
    for cliques in list(_open):
        cliques.finish_at_exit()
