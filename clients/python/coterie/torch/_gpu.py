"""Runs calls on a GPU, by the stream and allocator rules of torch's NCCL backend."""

import time
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import profiler
from torch.distributed import AllreduceOptions

import coterie
from coterie.torch._deadline import Deadline
from coterie.torch._dynamo import never_compiled
from coterie.torch._reductions import REDUCTION_NAMES
from coterie.torch._runner import Runner
from coterie.torch._tensors import Launch, Operands, plain_array, take_steps
from coterie.torch._work import Work

# torch.cuda.Event only wraps this class, at a microsecond for each call.
_Event = torch._C._CudaEventBase
_LONGEST_PAUSE = 0.05
_streams: dict[tuple[int, int], torch.cuda.Stream] = {}


def current_stream(ordinal: int) -> torch.cuda.Stream:
    """A cached `torch.cuda.current_stream`, which would otherwise take as long as a launch."""
    key = (ordinal, torch._C._cuda_getCurrentRawStream(ordinal))
    if key not in _streams:
        _streams[key] = torch.cuda.current_stream(ordinal)
    return _streams[key]


def _is_capturing(stream: torch.cuda.Stream) -> bool:
    with torch.cuda.stream(stream):
        return bool(torch.cuda.is_current_stream_capturing())


def await_event(event: torch.cuda.Event, deadline: Deadline | None = None) -> None:
    """Unlike `synchronize`, it obeys Ctrl-C."""
    deadline = deadline or Deadline()
    start = time.monotonic()
    while not event.query():
        if (seconds_left := deadline.seconds_left()) == 0:
            raise deadline.error()
        time.sleep(min((time.monotonic() - start) / 8, seconds_left, _LONGEST_PAUSE))


def _call(operands: Operands, launch: Launch, communicator: coterie.Communicator) -> None:
    if operands.before:
        take_steps(operands.before)
    launch(communicator)
    if operands.after:
        take_steps(operands.after)


class _CallSite(NamedTuple):
    """The stream that a call ran on, and whether the call had copies before or after it."""

    stream: torch.cuda.Stream
    has_steps: bool


class GpuRunner(Runner):
    """Puts a synchronous call on the current stream.

    An asynchronous call goes on the runner's own stream, after the current stream's work so far.
    """

    def __init__(self, clique: coterie.Clique, ordinal: int) -> None:
        super().__init__(clique)
        self.ordinal = ordinal
        self.stream = torch.cuda.Stream(ordinal)
        self._reached = _Event()
        self._communicators: dict[int, coterie.Communicator] = {}
        self._own = self._communicator_on(self.stream)
        # Calls are ordered across streams, so waiting for the last call's stream waits for all
        # calls. A captured call has not run, so it covers only the calls of its own capture.
        self._last = self._last_eager = _CallSite(self.stream, has_steps=False)
        self._last_end: torch.cuda.Event | None = None
        self._spare: torch.cuda.Stream | None = None

    def run(self, operands: Operands, launch: Launch) -> None:
        with self.lock:
            stream = current_stream(self.ordinal)
            self._move_to(stream, bool(operands.before or operands.after))
            _call(operands, launch, self._communicator_on(stream))

    def start(self, operands: Operands, launch: Launch) -> Work:
        with self.lock:
            has_steps = bool(operands.before or operands.after)
            origin = self._follow_current_stream(has_steps)
            with torch.cuda.stream(self.stream) if has_steps else nullcontext():
                _call(operands, launch, self._own)
            return self._end_call(operands.results, operands.kept, origin)

    def shortcut(self, tensors: Any, opts: Any) -> Any:
        """A quicker `run` or `start` for an all-reduce of one ordinary tensor on this GPU."""
        if (
            type(opts) is not AllreduceOptions
            or type(tensors) is not list
            or len(tensors) != 1
            or (array := plain_array(tensors[0])) is None
            or array.device_ordinal != self.ordinal
            or (reduction := REDUCTION_NAMES.get(hash(opts.reduceOp))) is None
            or profiler._is_profiler_enabled
        ):
            return NotImplemented
        with self.lock:
            if opts.asyncOp:
                origin = self._follow_current_stream(False)
                self._own.all_reduce(array, reduction=reduction)
                return self._end_call(tensors, [array.owner], origin)
            stream = current_stream(self.ordinal)
            self._move_to(stream, False)
            self._communicator_on(stream).all_reduce(array, reduction=reduction)
            return None

    def drain(self, deadline: Deadline | None = None) -> None:
        with self.lock:
            self._own._follow_replays()
            ends = [stream.record_event() for stream in (self.stream, self._last_eager.stream)]
        for end in ends:
            await_event(end, deadline)

    def detach(self) -> list[coterie.Event]:
        # A permute that names no other rank only follows this rank's earlier calls. A failed
        # clique refuses it.
        nothing = coterie.Array(0, 0, "u8", self.ordinal)
        with self.lock, suppress(coterie.Error):
            communicator = coterie.Communicator(self.clique, stream=self.stream.cuda_stream)
            return [communicator.permute(nothing, nothing, source=None, targets=[])]
        return []

    def stream_ending_at(self, end: torch.cuda.Event) -> torch.cuda.Stream:
        """A stream that has the work up to `end`, and no later work. The caller holds the lock."""
        if end is self._last_end:
            return self.stream
        if self._spare is None:
            self._spare = torch.cuda.Stream(self.ordinal)
        end.wait(self._spare)
        return self._spare

    def _follow_current_stream(self, has_steps: bool) -> torch.cuda.Stream:
        """Makes the runner's stream wait for the current stream, and gives the latter."""
        origin = current_stream(self.ordinal)
        self._reached.record(origin)
        self._reached.wait(self.stream)
        self._move_to(self.stream, has_steps)
        return origin

    def _end_call(
        self, results: list[Tensor], kept: list[object], origin: torch.cuda.Stream
    ) -> Work:
        end = self._last_end = _Event()
        end.record(self.stream)
        return GpuWork(results, kept, self, origin, end)

    def _move_to(self, stream: torch.cuda.Stream, has_steps: bool) -> None:
        """Orders this call's copies after the previous call, if that ran on another stream.

        The plugin orders its own launches across streams, but not the copies around them. `stream`
        is the current stream, or has just waited for it.
        """
        is_as_before = stream is self._last.stream and self._last is self._last_eager
        if is_as_before and not (has_steps or self._last.has_steps):
            return
        site = _CallSite(stream, has_steps)
        is_captured = bool(torch.cuda.is_current_stream_capturing())
        last = self._last if is_captured else self._last_eager
        must_wait = stream is not last.stream and (site.has_steps or last.has_steps)
        if must_wait and is_captured == _is_capturing(last.stream):
            stream.wait_stream(last.stream)
        self._last = site
        if not is_captured:
            self._last_eager = site

    def _communicator_on(self, stream: torch.cuda.Stream) -> coterie.Communicator:
        handle = stream.cuda_stream
        if handle not in self._communicators:
            self._communicators[handle] = coterie.Communicator(
                self.clique, stream=handle, events=False
            )
        return self._communicators[handle]


@never_compiled
class GpuWork(Work):
    """A wait holds up the current stream. Only with a timeout does the host wait."""

    def __init__(
        self,
        results: list[Tensor],
        kept: list[object],
        runner: GpuRunner,
        origin: torch.cuda.Stream,
        end: torch.cuda.Event,
    ) -> None:
        """`origin` is the stream that was current when the call was made."""
        Work.__init__(self, results)
        self._runner = runner
        self._origin = origin
        # The allocator would otherwise reuse the tensors' memory on another stream.
        self._kept = kept
        self._end = end

    def _is_ready(self) -> bool:
        return bool(self._end.query())

    def _wait(self, deadline: Deadline | None) -> None:
        stream = current_stream(self._runner.ordinal)
        self._end.wait(stream)
        # The call's temporary copies return to the origin stream's memory pool, so they may be
        # freed only once that stream has waited.
        if stream is self._origin:
            self._kept = []
        if deadline is not None:
            await_event(self._end, deadline)
            self._runner.clique.check_health()

    def _make_future(self) -> torch.futures.Future[Any]:
        # A future notes the current stream when it is completed, and its users wait for that.
        future: torch.futures.Future[Any] = torch.futures.Future(
            devices=[self._runner.stream.device]
        )
        with self._runner.lock, torch.cuda.stream(self._runner.stream_ending_at(self._end)):
            future.set_result(self._results)
        return future

    def __del__(self) -> None:
        stream = self._runner.stream
        for storage in self._kept:
            view = torch.empty(0, dtype=torch.uint8, device=stream.device).set_(storage)
            view.record_stream(stream)
