"""Raises the failure of a call on a GPU before the program can use the call's output.

The plugin holds the call's stream and queues a notice. A thread takes the notice, arranges for the
exception, and only then releases the stream. So a thread that waits for the output is interrupted
as its wait ends. docs/python.md says which thread gets the exception.
"""

import atexit
import copy
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from threading import Thread
from typing import Any

from coterie import _instruction_hook, _native
from coterie._errors import Code, Error
from coterie._failure_tracker import FailureTracker, describes, is_native_thread

# How long other threads pause for the caller to take its exception, before they get it too.
_SECONDS_FOR_THE_CALLER = 2.0


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The argument of a client's `on_failure`."""

    error: Error
    clique_id: str
    origin_id: str
    """Where the failure began: `clique_id`, or the clique whose failed work this work followed."""
    rank: int
    """The local rank whose work has failed."""
    device: int
    """That rank's global device id."""
    is_repeat: bool
    """Whether the work is a graph's replay, launched after the program had heard of the failure."""


class Handler:
    """A client's `on_failure`. Notices name it by the key of the client's FailureTracker."""

    def __init__(self, key: int, function: Callable[[Failure], object]) -> None:
        self.function = function
        _handlers[key] = self


@dataclass(eq=False)
class _Pending:
    """An exception that waits to be raised."""

    tracker: FailureTracker
    caller: Thread
    error: BaseException
    known_as: Error | None
    """The failure behind `error`. A thread that is already handling it gets no second exception."""
    notified: set[Thread]
    others_wait_until: float
    substitutes: set[Thread] = field(default_factory=set)
    """The threads that got the exception because the caller did not take it."""


_lock = threading.RLock()
_has_dropped = threading.Condition(_lock)
_pending: list[_Pending] = []
_origins: deque[tuple[str, FailureTracker]] = deque(maxlen=256)
_handlers: weakref.WeakValueDictionary[int, Handler] = weakref.WeakValueDictionary()
_raised: weakref.WeakKeyDictionary[BaseException, _Pending] = weakref.WeakKeyDictionary()


def _is_settled(pending: _Pending) -> bool:
    main, caller = threading.main_thread(), pending.caller
    if caller in pending.notified:
        return True
    if main not in pending.notified:
        return False
    # Notifying the main thread is enough if the caller is an idle worker, unless the main thread is
    # one of the ranks itself.
    is_idle = _instruction_hook.is_waiting(sys._current_frames().get(caller.ident or 0))
    return not caller.is_alive() or (is_idle and not pending.tracker.has_called(main))


def _drop(is_done: Callable[[_Pending], bool]) -> None:
    with _lock:
        for pending in list(filter(is_done, _pending)):
            _pending.remove(pending)
            _hook.withdraw(pending.caller)
        _hook.turn(on=bool(_pending))
        _has_dropped.notify_all()


def _on_notified(tracker: FailureTracker, thread: Thread) -> None:
    with _lock:
        for pending in _pending:
            if pending.tracker is tracker:
                pending.notified.add(thread)
        _drop(_is_settled)


def note_new_clique() -> None:
    """Drops the exceptions that this thread got in the caller's place, since it has recovered."""
    if _pending:
        _drop(lambda pending: threading.current_thread() in pending.substitutes)


def _end_process(error: BaseException) -> None:
    with suppress(Exception):
        sys.stdout.flush()
    text = f"ending the process, since a call on a GPU failed and Python is exiting: {error}"
    os.write(2, f"coterie: {text}\n".encode(errors="replace"))
    os.abort()


def _take(pending: _Pending) -> BaseException:
    """Gives the exception for this thread to raise now."""
    thread = threading.current_thread()
    if thread is threading.main_thread() and not thread.is_alive():
        _end_process(pending.error)
    pending.tracker.mark_notified(pending.known_as, thread=thread)
    if not isinstance(pending.error, Error):
        return pending.error
    # Each thread needs a traceback of its own.
    error = copy.copy(pending.error)
    _raised[error] = pending
    if getattr(sys.unraisablehook, "func", None) is not _on_swallowed:
        sys.unraisablehook = partial(_on_swallowed, sys.unraisablehook)
    return error


def _on_swallowed(previous_hook: Callable[[Any], object], event: Any) -> None:
    """Python ignores an exception in a finalizer or a callback from C, so it is raised again."""
    pending = _raised.pop(event.exc_value, None) if isinstance(event.exc_value, Error) else None
    if pending is None:
        previous_hook(event)
        return
    with _lock:
        pending.notified.discard(threading.current_thread())
        if pending not in _pending:
            _pending.append(pending)
        _drop(_is_settled)


def _before_instruction() -> None:
    thread, frame = threading.current_thread(), sys._getframe().f_back
    if frame is None:
        return
    for pending in list(_pending):
        is_own = thread is pending.caller or thread.ident in pending.tracker.native_callers
        if thread in pending.notified or (
            not is_own and (thread.daemon or is_native_thread(thread))
        ):
            continue
        if not _instruction_hook.can_raise_before_next_instruction(frame):
            return
        if pending.known_as is not None and describes(sys.exc_info()[1], pending.known_as):
            pending.tracker.mark_notified(pending.known_as)
            continue
        with _lock:
            while pending in _pending and not is_own and pending.caller.is_alive():
                if not _has_dropped.wait(pending.others_wait_until - time.monotonic()):
                    break
            if pending not in _pending:
                continue
            if not is_own:
                pending.substitutes.add(thread)
        raise _take(pending)


_hook = _instruction_hook.InstructionHook(_before_instruction)
FailureTracker.on_notified.append(_on_notified)


def _schedule_exception(
    tracker: FailureTracker, failure: Failure, error: BaseException, cause: Error
) -> None:
    pending = _Pending(
        tracker,
        tracker.caller_of(failure.device),
        error,
        known_as=None if failure.is_repeat else cause,
        notified=set() if failure.is_repeat else set(tracker.notified),
        others_wait_until=time.monotonic() + _SECONDS_FOR_THE_CALLER,
    )
    if _is_settled(pending):
        tracker.failure()
        return
    _pending.append(pending)
    _hook.turn(on=True)
    caller = pending.caller.ident or 0
    frame = sys._current_frames().get(caller) if pending.caller.is_alive() else None
    is_handling = describes(sys._current_exceptions().get(caller), cause)
    if frame is not None and _instruction_hook.can_raise_in(frame) and not is_handling:
        _hook.post(pending.caller, partial(_take, pending))
        # The caller may have run meanwhile. Then it waits for the lock in the hook, which raises.
        if sys._current_frames().get(caller) is not frame:
            _hook.withdraw(pending.caller)


def _threads_notified_of(clique_id: str) -> set[Thread]:
    """The threads that have been notified of that clique's failure, or are about to be.

    They need no second exception for work that failed only because it followed the failed call.
    """
    origins = [tracker for each, tracker in _origins if each == clique_id]
    callers = {pending.caller for pending in _pending if pending.tracker in origins}
    return callers.union(*(tracker.notified for tracker in origins))


def _handle(notice: "_native.Notice") -> None:
    key, code, message, ranks, devices, clique_id, origin_id, rank, device, is_repeat = notice
    cause = Error(Code(code), message, ranks, devices)
    tracker = (
        FailureTracker.by_key.get(clique_id)
        or FailureTracker.by_key.get(key)
        or FailureTracker(clique_id, is_gpu=True)
    )
    failure = Failure(
        error=tracker.translate(cause),
        clique_id=clique_id,
        origin_id=origin_id,
        rank=rank,
        device=device,
        is_repeat=is_repeat,
    )
    if origin_id == clique_id:
        _origins.append((clique_id, tracker))
    else:
        tracker.notified.update(_threads_notified_of(origin_id))
    if (handler := _handlers.get(key)) is None:
        _schedule_exception(tracker, failure, failure.error, cause)
        return
    try:
        handler.function(failure)
    except BaseException as error:
        _schedule_exception(tracker, failure, error, cause)
    else:
        tracker.failure()


def _collect() -> None:
    """Handles the queued notices.

    It also runs on the main thread, if that thread has kept the GIL from the collecting thread.
    """
    with _lock:
        while (notice := _native.take_failure()) is not None:
            try:
                _handle(notice)
            except Exception as error:
                _end_process(Error(Code.INTERNAL, f"{notice}; then {error!r}"))
            finally:
                _native.finish_failure()


def _keep_collecting() -> None:
    while True:
        _native.await_failure()
        _collect()


@cache
def start() -> None:
    """Must be called before a client launches work on a GPU."""
    _native.open_failures(_collect)
    Thread(target=_keep_collecting, name="coterie-failures", daemon=True).start()


# Registered on import, so that it runs after the exit handlers of modules that import this one.
@atexit.register
def _stop() -> None:
    if start.cache_info().currsize:
        has_heard = hasattr(sys, "last_value") or any(
            w.is_gpu for w in FailureTracker.recently_notified
        )
        _native.close_failures(has_heard)
        _collect()
        for pending in _pending:
            if not pending.notified:
                _end_process(pending.error)
        _drop(lambda _: True)


def _forget_in_child() -> None:
    """A child cannot use its parent's GPU work, and has none of the parent's other threads."""
    global _lock, _has_dropped  # noqa: PLW0603
    _lock = threading.RLock()
    _has_dropped = threading.Condition(_lock)
    _pending.clear()
    _hook.turn(on=False)
    start.cache_clear()


os.register_at_fork(after_in_child=_forget_in_child)
