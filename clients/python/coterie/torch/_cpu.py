"""Runs calls on the CPU, by the rules of torch's Gloo backend."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import coterie
from coterie._native import AllReduceShortcut
from coterie.torch._deadline import Deadline
from coterie.torch._dynamo import never_compiled
from coterie.torch._errors import refusal
from coterie.torch._reductions import REDUCTION_NAMES
from coterie.torch._runner import Runner
from coterie.torch._tensors import READER, Launch, Operands, Step, plain_array, take_steps
from coterie.torch._work import JointWork, Work

_SECONDS_FOR_COPIES = 1
_completing = threading.local()


def _has_ended(event: coterie.Event) -> bool:
    try:
        return event.is_ready()
    except Exception:
        return True


def _await(event: coterie.Event, deadline: Deadline) -> None:
    seconds = deadline.seconds_left()
    with suppress(coterie.Error):
        event.wait(None if math.isinf(seconds) else seconds)
    # This raises the work's own failure, which the wait could not tell from its timeout.
    if not event.is_ready():
        raise deadline.error()


class CpuRunner(Runner):
    """Puts asynchronous calls on a stream, and runs the others on the caller's thread."""

    def __init__(self, clique: coterie.Clique) -> None:
        super().__init__(clique)
        self._stream = coterie.Stream(clique.client)
        self._blocking = coterie.Communicator(clique)
        self._queued = coterie.Communicator(clique, stream=self._stream)
        self.shortcut = AllReduceShortcut(
            reader=READER,
            options_class=dist.AllreduceOptions,
            reductions=REDUCTION_NAMES,
            profiler=torch.autograd.profiler,
            work_class=CpuWork,
            acquire=self.lock.acquire,
            release=self.lock.release,
            blocking=self._blocking.all_reduce,
            queued=self._queued.all_reduce,
        )
        self._latest_steps: deque[coterie.Event] = deque(maxlen=2)
        self._sends: deque[coterie.Event] = deque()
        # A send must not wait for another thread's collective, which holds the runner's lock.
        self._sends_lock = threading.Lock()

    def run(self, operands: Operands, launch: Launch) -> None:
        with self.lock:
            if self.shortcut.last_queued is not None:
                self.drain()
            if operands.before:
                take_steps(operands.before)
            launch(self._blocking)
            if operands.after:
                take_steps(operands.after)

    def start(self, operands: Operands, launch: Launch) -> Work:
        with self.lock:
            if operands.before:
                self._enqueue(operands.before)
            event = self.shortcut.last_queued = launch(self._queued)
            work = CpuWork(operands.results, event)
            if not operands.after:
                return work
            return JointWork(operands.results, [work, CpuWork([], self._enqueue(operands.after))])

    def transfer(self, tensor: Tensor, peer: int | None, tag: int, is_send: bool) -> Work:
        """Starts a send or a receive, which takes no place in the order of the other calls."""
        if tag < 0:
            raise refusal(f"a tag cannot be negative, as {tag} is")
        steps: list[Step] = []
        if (array := plain_array(tensor)) is None:
            operands = Operands(tensor.device, None)
            array = operands.input(tensor) if is_send else operands.output(tensor)
            take_steps(operands.before)
            steps = operands.after
        if peer is None or not is_send:
            return TransferWork([tensor], self._blocking.recv_tagged(array, peer, tag=tag), steps)
        event = self._blocking.send_tagged(array, peer, tag=tag)
        with self._sends_lock:
            self._sends.append(event)
            while self._sends and _has_ended(self._sends[0]):
                self._sends.popleft()
        return TransferWork([], event, steps)

    def drain(self) -> None:
        last = self.shortcut.last_queued
        if last is not None:
            with suppress(coterie.Error):
                last.join()
        if self.shortcut.last_queued is last:
            self.shortcut.last_queued = None

    def detach(self) -> list[coterie.Event]:
        """Receives that nobody has waited for are abandoned."""
        # A copy needs Python. So a call that is queued behind one must start soon, or not at all.
        last = self.shortcut.last_queued
        if needed := [steps for steps in self._latest_steps if steps is not last]:
            with suppress(coterie.Error):
                needed[-1].wait(_SECONDS_FOR_COPIES)
            if not _has_ended(needed[-1]):
                self.clique.cancel()
        sends = [event for event in list(self._sends) if not _has_ended(event)]
        if sends:
            # Leaving declines the peers' sends, or two ranks could each wait for the other.
            for handle in (self._blocking, self._queued, self.clique):
                handle.close()
        return sends if last is None else [last, *sends]

    def _enqueue(self, steps: list[Step]) -> coterie.Event:
        event = self.shortcut.last_queued = self._stream.add_callback(
            partial(self._take_or_cancel, steps)
        )
        self._latest_steps.append(event)
        return event

    def _take_or_cancel(self, steps: list[Step]) -> None:
        """Cancels if a copy fails, since the calls behind it would send the wrong data."""
        try:
            take_steps(steps)
        except BaseException:
            self.clique.cancel()
            raise


@never_compiled
class CpuWork(Work):
    """A call on a stream, or the copies after it."""

    __slots__ = ("_event",)

    def __init__(self, results: list[Tensor], event: coterie.Event) -> None:
        dist.Work.__init__(self)
        self._results = results
        self._event = event

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout:
            return super().wait(timeout)
        self._event.join()
        return True

    def _is_ready(self) -> bool:
        return _has_ended(self._event)

    def _wait(self, deadline: Deadline | None) -> None:
        if deadline is None:
            self._event.join()
        else:
            _await(self._event, deadline)

    def _when_ready(self, callback: Callable[[], object]) -> None:
        self._event.add_done_callback(lambda _: callback())

    def _make_future(self) -> torch.futures.Future[Any]:
        # Only an exception in a callback gives a future an error that torch's C++ can see.
        outcome: torch.futures.Future[Any] = torch.futures.Future()
        future = outcome.then(_value_of)
        self._schedule(partial(self._complete, outcome))
        return future

    def _schedule(self, complete: Callable[[], None]) -> None:
        """Futures complete one at a time, in the order of their calls.

        A callback may ask for another future and wait for it, as PowerSGD's callbacks do. That
        future would be queued behind the callback, so it is completed here instead.
        """
        if getattr(_completing, "is_on", False):
            complete()
        else:
            self._when_ready(complete)

    def _complete(self, outcome: torch.futures.Future[Any]) -> None:
        was_on, _completing.is_on = getattr(_completing, "is_on", False), True
        try:
            try:
                self._wait(None)
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(self._results)
        finally:
            _completing.is_on = was_on


def _value_of(future: torch.futures.Future[Any]) -> Any:
    return future.value()


@never_compiled
class TransferWork(CpuWork):
    """A send or a receive. Whoever first sees that a receive has ended copies its data out."""

    __slots__ = ("_steps",)

    def __init__(self, results: list[Tensor], event: coterie.Event, steps: list[Step]) -> None:
        """A send has no results."""
        dist.Work.__init__(self)
        self._results = results
        self._event = event
        self._steps = steps

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout or self._steps:
            return Work.wait(self, timeout)
        self._event.wait()
        return True

    def source_rank(self) -> int:
        return self._event.source if self._results else super().source_rank()

    def _is_ready(self) -> bool:
        if not super()._is_ready():
            return False
        self._copy_out()
        return True

    def _wait(self, deadline: Deadline | None) -> None:
        super()._wait(deadline)
        self._copy_out()

    def _copy_out(self) -> None:
        # Two threads may both copy, but neither goes on before the data is there.
        take_steps(self._steps)
        self._steps = []

    def _schedule(self, complete: Callable[[], None]) -> None:
        super()._when_ready(complete)

    def _when_ready(self, callback: Callable[[], object]) -> None:
        """Drops the profiler's callback, which would start an early receive's deadline."""
