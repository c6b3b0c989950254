"""All the cliques of one process group, each formed when it can be."""

import atexit
import os
import sys
import threading
import weakref

import torch

import coterie
from coterie.torch._deadline import Deadline
from coterie.torch._errors import Error, refusal, unsupported
from coterie.torch._gpu import GpuLane, await_event
from coterie.torch._lanes import CpuLane, Lane
from coterie.torch._roster import Roster
from coterie.torch._routes import Route

# What a clique that is too large, or on several machines, is refused with.
_OBSTACLES = (coterie.Code.INVALID_ARGUMENT, coterie.Code.FAILED_PRECONDITION)


class Links:
    """Making one is collective. A GPU's clique waits for its first call, which shows the GPU."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.cpu: CpuLane | None = None
        self._forming = threading.Lock()
        # As in torch's NCCL backend, a pair has a clique for the transfers that are not batched.
        self._gpu_lanes: dict[int | None, GpuLane] = {}
        self._routes: dict[tuple[int, int], Route] = {}
        self._cpu_obstacle = ""
        try:
            self.cpu = CpuLane(roster.form(None))
        except Error as error:
            if error.code not in _OBSTACLES or error.ranks_at_fault:
                raise
            self._cpu_obstacle = error.message
            if not torch.cuda.is_available():
                raise self._no_cpu_error() from None
        _open.add(self)

    @property
    def gpu_ordinal(self) -> int | None:
        return next((lane.ordinal for lane in self._gpu_lanes.values()), None)

    def lane(self, ordinal: int | None, peer: int | None = None) -> Lane:
        """That of the whole group on a GPU, or for None on the CPU. Or that shared with `peer`."""
        if ordinal is None:
            if self.cpu is None:
                raise self._no_cpu_error()
            return self.cpu
        if peer not in self._gpu_lanes:
            rank = self.roster.rank
            pair = None if peer is None else (min(rank, peer), max(rank, peer))
            with self._forming:
                if peer not in self._gpu_lanes:
                    self._gpu_lanes[peer] = GpuLane(self.roster.form(ordinal, pair), ordinal)
        lane = self._gpu_lanes[peer]
        if ordinal != lane.ordinal:
            raise refusal(
                f"this rank uses GPU {lane.ordinal} here; use a new_group for GPU {ordinal}"
            )
        return lane

    def route(self, sender: int, receiver: int) -> Route:
        pair = (sender, receiver)
        if pair not in self._routes:
            self._routes.setdefault(pair, Route(self.roster, pair, self.lane(None)))
        return self._routes[pair]

    def synchronize_gpu(self, deadline: Deadline | None = None) -> None:
        """Waits for the current stream and the group's GPU collectives, and raises any failure."""
        if (ordinal := self.gpu_ordinal) is not None:
            await_event(torch.cuda.current_stream(ordinal).record_event(), deadline)
        for peer, lane in list(self._gpu_lanes.items()):
            # A pair's receive may be for a send that its peer makes after the barrier.
            if peer is None:
                lane.drain(deadline)
            lane.check_health()

    def close(self) -> None:
        """Lets the calls in flight finish, since other ranks may need them."""
        _open.discard(self)
        for link in [self.cpu, *self._gpu_lanes.values(), *self._routes.values()]:
            if link is not None:
                link.drain()
        for route in self._routes.values():
            route.close()

    def _no_cpu_error(self) -> Error:
        return unsupported(
            "Coterie serves CPU tensors only to at most 64 ranks on one machine. Use CUDA tensors, "
            f'or a "gloo" group for those on the CPU ({self._cpu_obstacle})'
        )


_open: weakref.WeakSet[Links] = weakref.WeakSet()
os.register_at_fork(after_in_child=_open.clear)


@atexit.register
def _close_at_exit() -> None:
    # After an exception, the other ranks had best learn at once that this one has gone.
    if not hasattr(sys, "last_value"):
        for links in list(_open):
            links.close()
