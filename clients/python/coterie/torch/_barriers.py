"""Barriers. As with NCCL, the host waits for the GPU's work so far too."""

from datetime import timedelta

import torch

import coterie
from coterie.torch._cliques import GroupCliques
from coterie.torch._config import within_limits
from coterie.torch._deadline import Deadline
from coterie.torch._dynamo import never_compiled
from coterie.torch._errors import Error
from coterie.torch._runner import Runner
from coterie.torch._tensors import Operands
from coterie.torch._work import JointWork, Work


@never_compiled
class BarrierWork(JointWork):
    """Complete once all ranks have reached the barrier. `wait` also waits for this rank's GPU."""

    def __init__(
        self, cliques: GroupCliques, runner: Runner, barrier: Work, deadline: Deadline | None
    ) -> None:
        super().__init__([], [barrier])
        self._cliques = cliques
        self._runner = runner
        self._barrier = barrier
        self._barrier_deadline = deadline

    def exception(self) -> Error | None:
        return self._barrier.exception()

    def _wait(self, deadline: Deadline | None) -> None:
        try:
            self._barrier._wait(deadline or self._barrier_deadline)
        except Error as error:
            if error.code != coterie.Code.DEADLINE_EXCEEDED or error.ranks_at_fault:
                raise
            late = self._find_late_ranks()
            names = f"; the global ranks {late} have not come to the barrier" if late else ""
            raise Error(error.code, error.message + names, late) from None
        self._cliques.synchronize_gpu(deadline)

    def _find_late_ranks(self) -> list[int]:
        """The global ranks on this machine that have made fewer collectives than this rank."""
        ranks = self._runner.clique.flight_record()["ranks"]
        counts = {rank["device"]: rank["num_collectives"] for rank in ranks}
        own = counts[self._cliques.config.global_ranks[self._cliques.config.rank]]
        return sorted(global_rank for global_rank, count in counts.items() if count < own)


def _choose_runner(cliques: GroupCliques, ordinals: list[int] | None) -> tuple[Runner, Operands]:
    """A barrier runs on the CPU clique if the group has one, and otherwise on the GPU."""
    if cliques.cpu is not None:
        return cliques.cpu, Operands(torch.device("cpu"), None)
    ordinal = cliques.gpu_ordinal
    if ordinal is None:
        ordinal = (ordinals or [torch.cuda.current_device()])[0]
    return cliques.runner(ordinal), Operands(torch.device("cuda", ordinal), ordinal)


def _is_set(timeout: timedelta | None) -> bool:
    """In torch's options, a negative timeout means the group's."""
    return timeout is not None and timeout >= timedelta()


def run(cliques: GroupCliques, ordinals: list[int] | None, timeout: timedelta | None) -> None:
    runner, operands = _choose_runner(cliques, ordinals)
    if runner is cliques.cpu:
        cliques.synchronize_gpu()
    if runner is cliques.cpu and not _is_set(timeout):
        runner.run(operands, coterie.Communicator.barrier)
    else:
        start(cliques, ordinals, timeout).wait()


def start(cliques: GroupCliques, ordinals: list[int] | None, timeout: timedelta | None) -> Work:
    """`timeout` limits the wait for the other ranks, and may be longer than the group's."""
    runner, operands = _choose_runner(cliques, ordinals)
    if timeout is None or not _is_set(timeout):
        barrier = runner.start(operands, coterie.Communicator.barrier)
        return BarrierWork(cliques, runner, barrier, None)
    with runner.lock:
        usual = runner.clique.timeout
        runner.clique.timeout = within_limits(max(timeout, usual))
        try:
            barrier = runner.start(operands, coterie.Communicator.barrier)
        finally:
            runner.clique.timeout = usual
    return BarrierWork(cliques, runner, barrier, Deadline(timeout.total_seconds()))
