"""Barriers. As with NCCL, the host waits for the GPU's work so far too."""

import warnings
from datetime import timedelta

import torch

import coterie
from coterie.torch._deadline import Deadline
from coterie.torch._errors import Error
from coterie.torch._lanes import Lane
from coterie.torch._links import Links
from coterie.torch._tensors import Operands
from coterie.torch._work import JointWork, Work


class BarrierWork(JointWork):
    """It is complete once the ranks have met. Its `wait` also waits for this rank's GPU."""

    def __init__(self, links: Links, lane: Lane, meeting: Work, timeout: timedelta | None) -> None:
        super().__init__([], [meeting])
        self._links = links
        self._lane = lane
        self._meeting = meeting
        self._meeting_deadline = Deadline(timeout.total_seconds()) if timeout else None

    def exception(self) -> Error | None:
        return self._meeting.exception()

    def _wait(self, deadline: Deadline | None) -> None:
        try:
            self._meeting._wait(deadline or self._meeting_deadline)
        except Error as error:
            if error.code != coterie.Code.DEADLINE_EXCEEDED or error.ranks_at_fault:
                raise
            late = self._find_late_ranks()
            names = f"; the global ranks {late} have not come to the barrier" if late else ""
            raise Error(error.code, error.message + names, late) from None
        self._links.synchronize_gpu(deadline)

    def _find_late_ranks(self) -> list[int]:
        """Those on this machine that have made fewer collectives than this one."""
        ranks = self._lane.clique.flight_record()["ranks"]
        counts = {rank["device"]: rank["num_collectives"] for rank in ranks}
        own = counts[self._links.roster.global_ranks[self._links.roster.rank]]
        return sorted(global_rank for global_rank, count in counts.items() if count < own)


def _place_of(links: Links, ordinals: list[int] | None) -> tuple[Lane, Operands]:
    """The ranks meet on the CPU where they can."""
    if links.cpu is not None:
        return links.cpu, Operands(torch.device("cpu"))
    ordinal = links.gpu_ordinal
    if ordinal is None:
        ordinal = (ordinals or [torch.cuda.current_device()])[0]
    return links.lane(ordinal), Operands(torch.device("cuda", ordinal))


def run(links: Links, ordinals: list[int] | None) -> None:
    lane, operands = _place_of(links, ordinals)
    if lane is links.cpu:
        links.synchronize_gpu()
    lane.run(operands, coterie.Communicator.barrier)
    if lane is not links.cpu:
        links.synchronize_gpu()


def start(links: Links, ordinals: list[int] | None, timeout: timedelta | None) -> Work:
    """`timeout` is for the other ranks to come."""
    lane, operands = _place_of(links, ordinals)
    return BarrierWork(links, lane, lane.start(operands, coterie.Communicator.barrier), timeout)


def timeout_of(links: Links, opts: object) -> timedelta | None:
    """The one in torch's options, where none is a negative one."""
    timeout: timedelta = getattr(opts, "timeout", timedelta())
    if timeout > links.roster.timeout:
        warnings.warn(
            "a barrier cannot outlast its group's timeout; make a new_group with a longer one",
            stacklevel=5,
        )
    return timeout if timeout > timedelta() else None
