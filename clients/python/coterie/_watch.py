"""Records which threads use a clique, and which of them have been given its failure."""

import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from threading import Thread
from typing import ClassVar, Protocol, TypeVar

from coterie._errors import Code, Error

_T = TypeVar("_T")

# The cliques of one machine notice a death within 50 ms of each other.
_SECONDS_TO_NOTICE_A_DEATH = 0.2
_creating = threading.RLock()


class SharedWeakSet(weakref.WeakSet[_T]):
    """Unlike a plain one, it can be iterated while another thread adds to it."""

    data: set[weakref.ref[_T]]

    def __iter__(self) -> Iterator[_T]:
        return (item for reference in list(self.data) if (item := reference()) is not None)


class Source(Protocol):
    def _failure(self) -> Error | None:
        """What has poisoned it, if anything has."""


def is_foreign(thread: Thread) -> bool:
    """Whether native code started it, as autograd does. It works for a thread of Python's."""
    return type(thread) is threading._DummyThread


def describes(exception: object, failure: Error) -> bool:
    """A framework may have turned the failure into an exception of its own, with that text."""
    return exception is not None and failure.message in str(exception)


class Watch:
    """There is one for each clique, and one for the cliques that a client's programs use.

    As a context manager, it notes a failure that the block raises.
    """

    by_key: ClassVar[weakref.WeakValueDictionary[Hashable, "Watch"]] = weakref.WeakValueDictionary()
    # A notice may come after the program has dropped the failed clique.
    recently_told: ClassVar[deque["Watch"]] = deque(maxlen=256)
    on_told: ClassVar[list[Callable[["Watch", Thread], None]]] = []

    def __init__(self, key: Hashable, devices: Sequence[int] = (), *, is_gpu: bool) -> None:
        self.devices = devices
        self.is_gpu = is_gpu
        self.callers: dict[int | None, Thread] = {}
        """The thread that made each device's latest call. None stands for the other devices."""
        self.foreign_callers: set[int | None] = set()
        self.told: SharedWeakSet[Thread] = SharedWeakSet()
        self._told_at: weakref.WeakKeyDictionary[Thread, float] = weakref.WeakKeyDictionary()
        self.sources: SharedWeakSet[Source] = SharedWeakSet()
        self.translate: Callable[[Error], Error] = lambda error: error
        """Gives the exception that a framework's users expect."""
        self.by_key[key] = self

    @classmethod
    def of_clique(cls, clique_id: str, devices: Sequence[int], *, is_gpu: bool) -> "Watch":
        """Ranks that are threads may each have an object for the same clique."""
        with _creating:
            return cls.by_key.get(clique_id) or cls(clique_id, devices, is_gpu=is_gpu)

    def note_call(self, device: int | None) -> None:
        thread = threading.current_thread()
        if is_foreign(thread):
            self.foreign_callers.add(thread.ident)
        else:
            self.callers[device] = thread

    def note_run(self, device: int | None) -> None:
        """A program's run may use new cliques, so its failure is news again."""
        self.told.discard(threading.current_thread())
        self.note_call(device)

    def _called_devices(self) -> list[int | None]:
        return [device for device in list(self.callers) if device is not None]

    def has_called(self, thread: Thread) -> bool:
        return thread in map(self.caller_of, self._called_devices())

    def caller_of(self, device: int | None) -> Thread:
        return self.callers.get(device) or self.callers.get(None) or threading.main_thread()

    def failure(self) -> Error | None:
        """Asking also makes the plugin report the next replay of a graph."""
        failures = [source._failure() for source in self.sources]
        return next(filter(None, failures), None)

    def note_error(self, error: BaseException) -> None:
        """Takes an exception that this thread is about to get, which may be only a refusal."""
        failure = self.failure()
        if failure is not None and describes(error, failure):
            self.tell(failure)
        elif not self.sources and isinstance(error, Error) and error.code != Code.INVALID_ARGUMENT:
            self.tell(error)

    def tell(self, failure: Error | None = None, *, thread: Thread | None = None) -> None:
        """Notes that this thread knows of the failure, or has caused it on purpose."""
        threads = [thread or threading.current_thread()]
        if thread is None and is_foreign(threads[0]):
            threads += map(self.caller_of, self._called_devices() or [None])
        for watch in [self, *([] if failure is None else self._failed_alike(failure))]:
            if not watch.told:
                self.recently_told.append(watch)
            watch.told.update(threads)
            watch._told_at.update(dict.fromkeys(threads, time.monotonic()))
            watch.failure()
            for listener in self.on_told:
                for each in threads:
                    listener(watch, each)

    def was_told_since(self, moment: float) -> bool:
        return self._told_at.get(threading.current_thread(), -math.inf) >= moment

    def _devices_at_fault(self, failure: Error) -> set[int]:
        ranks = [rank for rank in failure.ranks_at_fault if rank < len(self.devices)]
        return set(failure.devices_at_fault or (self.devices[rank] for rank in ranks))

    def _failed_alike(self, failure: Error) -> list["Watch"]:
        """One death fails every clique of the dead process, and must raise only once."""
        at_fault = self._devices_at_fault(failure)
        is_first_death = failure.code == Code.UNAVAILABLE and not self.told
        give_up = time.monotonic() + _SECONDS_TO_NOTICE_A_DEATH * is_first_death
        alike = []
        for watch in filter(None, (reference() for reference in self.by_key.valuerefs())):
            if watch is self or not watch.is_gpu or at_fault.isdisjoint(watch.devices):
                continue
            while (own := watch.failure()) is None and watch.sources and time.monotonic() < give_up:
                time.sleep(0.005)
            if own is not None and not at_fault.isdisjoint(watch._devices_at_fault(own)):
                alike.append(watch)
        return alike

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.note_error(error)
