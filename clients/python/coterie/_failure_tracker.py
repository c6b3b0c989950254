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
    """Unlike a plain WeakSet, this can be iterated while another thread adds to it."""

    data: set[weakref.ref[_T]]

    def __iter__(self) -> Iterator[_T]:
        return (item for reference in list(self.data) if (item := reference()) is not None)


class Source(Protocol):
    def _failure(self) -> Error | None:
        """The failure that has poisoned the clique, if any."""


def is_native_thread(thread: Thread) -> bool:
    """Whether native code, such as autograd, started the thread to work for a Python thread."""
    return type(thread) is threading._DummyThread


def describes(exception: object, failure: Error) -> bool:
    """Whether `exception` reports `failure`, perhaps as a framework's own type with that text."""
    return exception is not None and failure.message in str(exception)


class FailureTracker:
    """Tracks which threads use a clique, and which have been notified of its failure.

    Each clique has a tracker, and each client has one more for the cliques that its programs use.
    As a context manager, a tracker notes a failure that the block raises, and translates it.
    """

    by_key: ClassVar[weakref.WeakValueDictionary[Hashable, "FailureTracker"]] = (
        weakref.WeakValueDictionary()
    )
    # Keeps trackers alive, since the plugin may report a failure after the program has dropped the
    # failed clique.
    recently_notified: ClassVar[deque["FailureTracker"]] = deque(maxlen=256)
    on_notified: ClassVar[list[Callable[["FailureTracker", Thread], None]]] = []

    def __init__(self, key: Hashable, devices: Sequence[int] = (), *, is_gpu: bool) -> None:
        self.devices = devices
        self.is_gpu = is_gpu
        self.callers: dict[int | None, Thread] = {}
        """The thread that made each device's latest call. None stands for the other devices."""
        self.native_callers: set[int | None] = set()
        self.notified: SharedWeakSet[Thread] = SharedWeakSet()
        self._notified_at: weakref.WeakKeyDictionary[Thread, float] = weakref.WeakKeyDictionary()
        self.sources: SharedWeakSet[Source] = SharedWeakSet()
        self.translate: Callable[[Error], Error] = lambda error: error
        """Gives the exception that a framework's users expect."""
        self.by_key[key] = self

    @classmethod
    def of_clique(cls, clique_id: str, devices: Sequence[int], *, is_gpu: bool) -> "FailureTracker":
        """Ranks that are threads may each have an object for the same clique."""
        with _creating:
            return cls.by_key.get(clique_id) or cls(clique_id, devices, is_gpu=is_gpu)

    def note_call(self, device: int | None) -> None:
        thread = threading.current_thread()
        if is_native_thread(thread):
            self.native_callers.add(thread.ident)
        else:
            self.callers[device] = thread

    def note_run(self, device: int | None) -> None:
        """A program's run may use new cliques, so this thread must be notified again."""
        self.notified.discard(threading.current_thread())
        self.note_call(device)

    def _called_devices(self) -> list[int | None]:
        return [device for device in list(self.callers) if device is not None]

    def has_called(self, thread: Thread) -> bool:
        return thread in map(self.caller_of, self._called_devices())

    def caller_of(self, device: int | None) -> Thread:
        return self.callers.get(device) or self.callers.get(None) or threading.main_thread()

    def failure(self) -> Error | None:
        """The clique's failure, if any. Asking also makes the plugin report the next replay."""
        failures = [source._failure() for source in self.sources]
        return next(filter(None, failures), None)

    def note_error(self, error: BaseException) -> None:
        """Notes an exception that this thread is about to get, if it is the clique's failure."""
        failure = self.failure()
        if failure is not None and describes(error, failure):
            self.mark_notified(failure)
        elif not self.sources and isinstance(error, Error) and error.code != Code.INVALID_ARGUMENT:
            self.mark_notified(error)

    def report(self, error: Error) -> Error:
        """Notes the error of a call that this thread has made, and gives the exception to raise."""
        self.note_error(error)
        return self.translate(error)

    def mark_notified(self, failure: Error | None = None, *, thread: Thread | None = None) -> None:
        """Notes that this thread knows of the failure, or has caused it on purpose."""
        threads = [thread or threading.current_thread()]
        if thread is None and is_native_thread(threads[0]):
            threads += map(self.caller_of, self._called_devices() or [None])
        for tracker in [self, *([] if failure is None else self._failed_by_same_devices(failure))]:
            if not tracker.notified:
                self.recently_notified.append(tracker)
            tracker.notified.update(threads)
            tracker._notified_at.update(dict.fromkeys(threads, time.monotonic()))
            tracker.failure()
            for listener in self.on_notified:
                for each in threads:
                    listener(tracker, each)

    def was_notified_since(self, moment: float) -> bool:
        return self._notified_at.get(threading.current_thread(), -math.inf) >= moment

    def _devices_at_fault(self, failure: Error) -> set[int]:
        ranks = [rank for rank in failure.ranks_at_fault if rank < len(self.devices)]
        return set(failure.devices_at_fault or (self.devices[rank] for rank in ranks))

    def _failed_by_same_devices(self, failure: Error) -> list["FailureTracker"]:
        """The trackers of other cliques that the same devices have failed.

        One death fails every clique of the dead process, but must raise only once.
        """
        at_fault = self._devices_at_fault(failure)
        is_first_death = failure.code == Code.UNAVAILABLE and not self.notified
        give_up = time.monotonic() + _SECONDS_TO_NOTICE_A_DEATH * is_first_death
        alike = []
        for tracker in filter(None, (reference() for reference in self.by_key.valuerefs())):
            if tracker is self or not tracker.is_gpu or at_fault.isdisjoint(tracker.devices):
                continue
            while (
                (own := tracker.failure()) is None
                and tracker.sources
                and time.monotonic() < give_up
            ):
                time.sleep(0.005)
            if own is not None and not at_fault.isdisjoint(tracker._devices_at_fault(own)):
                alike.append(tracker)
        return alike

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.note_error(error)
        # A subclass has been translated already.
        if type(error) is Error and (translated := self.translate(error)) is not error:
            raise translated from None
