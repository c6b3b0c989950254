"""Shows calls to torch's profiler as Gloo does, under names such as "coterie:all_reduce"."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import profiler

from coterie.torch._deadline import Deadline
from coterie.torch._dynamo import never_compiled
from coterie.torch._work import JointWork, Work

_Result = TypeVar("_Result", bound=Work | None)


@cache
def _ending_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "coterie-profiler")


os.register_at_fork(after_in_child=_ending_thread.cache_clear)


class _Record:
    """One event of the profiler's.

    The profiler leaves an asynchronous event out of its callers' own times, and tools look for
    collectives among such events. From Python, an event is asynchronous only if another thread ends
    it, and only a future's callback takes the profiler's state to that thread.
    """

    def __init__(self, name: str, inputs: Sequence[Tensor]) -> None:
        record = torch._C._autograd._record_function_with_args_enter(f"coterie:{name}", *inputs)
        self._ended: torch.futures.Future[None] = torch.futures.Future()
        self._lock = threading.Lock()
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, self._ended)

    def end(self) -> None:
        with self._lock:
            if not self._ended.done():
                _ending_thread().submit(self._ended.set_result, None).result()


@never_compiled
class _ProfiledWork(JointWork):
    """Its record has ended by the time that a wait returns."""

    def __init__(self, work: Work, record: _Record) -> None:
        super().__init__(work.result(), [work])
        self._record = record
        work._when_ready(record.end)

    def source_rank(self) -> int:
        return self.parts[0].source_rank()

    def _wait(self, deadline: Deadline | None) -> None:
        super()._wait(deadline)
        self._record.end()

    def _make_future(self) -> torch.futures.Future[Any]:
        future = self.parts[0].get_future()
        future.add_done_callback(lambda _: self._record.end())
        return future


def profiled(
    name: str, inputs: Sequence[Tensor], call: Callable[..., _Result], *arguments: Any
) -> _Result | Work:
    """Makes `call(*arguments)`. If a profiler is on, an event lasts until its work has ended."""
    if not profiler._is_profiler_enabled:
        return call(*arguments)
    record = _Record(name, inputs)
    try:
        work = call(*arguments)
    except BaseException:
        record.end()
        raise
    if work is not None:
        return _ProfiledWork(work, record)
    record.end()
    return work
