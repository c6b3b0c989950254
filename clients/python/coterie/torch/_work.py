"""What asynchronous calls return."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import OpType

from coterie.torch._deadline import Deadline
from coterie.torch._dynamo import never_compiled
from coterie.torch._errors import Error, refusal

_probe = threading.local()


@never_compiled
class Work(dist.Work):
    """Work that has finished.

    Subclasses override `_is_ready`, `_wait`, `_when_ready` and `_make_future`.
    """

    # Creating a dictionary would be a noticeable part of a small call.
    __slots__ = ("_future", "_results", "source")
    source: int | None
    _future: torch.futures.Future[Any]

    def __init__(self, results: list[Tensor]) -> None:
        dist.Work.__init__(self)
        self._results = results

    def wait(self, timeout: timedelta | None = None) -> bool:
        """After `timeout`, unless it is zero, this raises and the work goes on."""
        self._wait(Deadline(timeout.total_seconds()) if timeout else None)
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._is_ready()

    def is_success(self) -> bool:
        return self._is_ready() and self.exception() is None

    def exception(self) -> Error | None:
        try:
            if self._is_ready():
                self._wait(Deadline())
        except Error as error:
            return error
        return None

    def source_rank(self) -> int:
        source: int | None = getattr(self, "source", None)
        if source is None:
            raise refusal("only a receive has a source")
        return source

    def _source_rank(self) -> int:
        return self.source_rank()

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> torch.futures.Future[Any]:
        if (found := getattr(_probe, "found", None)) is not None:
            found.append(self)
            return torch.futures.Future()
        if not hasattr(self, "_future"):
            self._future = self._make_future()
        return self._future

    def _is_ready(self) -> bool:
        return True

    def _wait(self, deadline: Deadline | None) -> None:
        pass

    def _when_ready(self, callback: Callable[[], object]) -> None:
        """Calls `callback` on any thread, if the work can end without anybody's wait."""
        callback()

    def _make_future(self) -> torch.futures.Future[Any]:
        future: torch.futures.Future[Any] = torch.futures.Future()
        future.set_result(self._results)
        return future


def unwrap(holder: dist.Work) -> Work | None:
    """Finds the Work behind what the dispatcher has returned, or None for another backend's.

    torch's C++ wraps a Python Work in a holder of its own, with no way back. The holder does
    forward `get_future`. While `_probe.found` is set, a Work answers that by adding itself there.
    """
    if type(holder) is not dist.Work or holder._get_op_type() != OpType.UNKNOWN.value:
        return None
    found: list[Work] = []
    _probe.found = found
    try:
        with suppress(RuntimeError):
            holder.get_future()
    finally:
        _probe.found = None
    return found[0] if found else None


@never_compiled
class JointWork(Work):
    """Work that is made of several parts. The list may be filled later, as it is for a batch."""

    def __init__(self, results: list[Tensor], parts: list[Work]) -> None:
        super().__init__(results)
        self.parts = parts

    def _is_ready(self) -> bool:
        return all(part._is_ready() for part in self.parts)

    def _wait(self, deadline: Deadline | None) -> None:
        for part in self.parts:
            part._wait(deadline)

    def _when_ready(self, callback: Callable[[], object]) -> None:
        if self.parts:
            self.parts[-1]._when_ready(callback)
        else:
            callback()

    def _make_future(self) -> torch.futures.Future[Any]:
        parts = [part.get_future() for part in self.parts]
        if not parts:
            return super()._make_future()

        def join(last: object) -> list[Tensor]:
            for part in parts:
                part.wait()
            return self._results

        return parts[-1].then(join)


class BatchWork(JointWork):
    """The transfers of a `batch_isend_irecv`, with a part for each."""
