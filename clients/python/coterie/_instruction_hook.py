"""Interrupts Python's threads before their next instruction, as a debugger does.

Python looks for a posted exception only after some instructions, such as calls. After `if t > 0:`
or `a[0]` it would run further statements first. So while a failure waits to be raised, a hook
runs before every instruction. At other times nothing is installed, and nothing is slowed.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from threading import Thread, get_ident, main_thread
from types import CodeType, FrameType
from typing import Any, TypeVar

from coterie import _native

_T = TypeVar("_T")

# An exception in these packages would corrupt their locks, or end a thread that is idle.
_SCHEDULERS = {"threading", "queue", "concurrent", "selectors", "asyncio"}
_HELPERS = {"contextlib", "weakref", "_weakrefset"}
# No exception is raised in code that these packages call either. Coterie must finish its call, and
# the other two swallow errors.
_UNINTERRUPTED = {"coterie", "logging", "importlib"}
_shielded: set[CodeType] = set()

# The instructions that enter and leave an exception's handler or a `with`, and use no data.
_BOOKKEEPING = {
    *("NOP", "SWAP", "COPY", "ROT_TWO", "PRECALL"),
    *("PUSH_EXC_INFO", "POP_EXCEPT", "RERAISE", "WITH_EXCEPT_START"),
}


def shield(function: Callable[..., object]) -> None:
    """Makes an exception wait until `function` has returned."""
    _shielded.add(inspect.unwrap(function).__code__)


def unshielded(function: Callable[..., _T], *arguments: object) -> _T:
    """Calls the user's code, which may be interrupted although Coterie has called it."""
    return function(*arguments)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_waiting(frame: FrameType | None) -> bool:
    """Whether the thread at `frame` waits for another thread, or has ended."""
    return frame is None or _package(frame) in _SCHEDULERS


@lru_cache(maxsize=64)
def _cleanup_offsets(code: CodeType) -> set[int]:
    """The offsets at which an exception would skip an `__exit__`, a call with three Nones."""
    offsets, num_nones = set(), 0
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        is_none = name == "DUP_TOP" or (name.startswith("LOAD_CO") and instruction.argval is None)
        if is_none or name in _BOOKKEEPING or (num_nones >= 3 and name.startswith("CALL")):
            offsets.add(instruction.offset)
        if name != "PRECALL":
            num_nones = num_nones + 1 if is_none else 0
    return offsets


def can_raise_in(frame: FrameType) -> bool:
    """Whether an exception in this frame would reach the program, and leave it in good order."""
    if _package(frame) in _SCHEDULERS | _HELPERS:
        return False
    for caller in _stack(frame):
        if caller.f_code is unshielded.__code__ and caller is not frame:
            return True
        if _package(caller) in _UNINTERRUPTED or caller.f_code in _shielded:
            return False
    return True


def can_raise_before_next_instruction(frame: FrameType) -> bool:
    return can_raise_in(frame) and frame.f_lasti not in _cleanup_offsets(frame.f_code)


class InstructionHook:
    """Calls `hook` on every thread, before each instruction. The caller serializes its use."""

    def __init__(self, hook: Callable[[], None]) -> None:
        self._hook = hook
        self._is_on = False
        self._tool = 0

    def turn(self, *, on: bool) -> None:
        if on != self._is_on:
            self._is_on = on
            if hasattr(sys, "monitoring"):
                self._monitor(sys.monitoring, on)
            else:
                self._trace(on)

    def post(self, thread: Thread, take: Callable[[], BaseException]) -> None:
        """Makes the native call that `thread` is in raise `take()` as it returns.

        The hook would be too late for `try: return t.item()`, whose next instruction is outside the
        `try`. If the hook runs first, the posted exception is withdrawn.
        """
        if hasattr(sys, "monitoring"):
            take = cache(take)
            # Python takes only a class, which it calls in that thread.
            carrier = type("Carrier", (BaseException,), {"__new__": lambda *_: take()})
            _native.post_exception(thread.ident or 0, carrier)
        # A posted exception would make the traced threads of Python 3.11 spin.
        elif thread is main_thread():
            _native.call_soon_on_main_thread(self._hook)

    def withdraw(self, thread: Thread) -> None:
        if hasattr(sys, "monitoring") and thread.is_alive():
            _native.withdraw_exception(thread.ident or 0)

    def _monitor(self, monitoring: Any, on: bool) -> None:
        event = monitoring.events.INSTRUCTION
        if not on:
            monitoring.set_events(self._tool, 0)
            monitoring.free_tool_id(self._tool)
            # After a withdrawal, Python 3.12 keeps looking for an exception until it finds one.
            with suppress(StopIteration):
                _native.post_exception(get_ident(), StopIteration)
            return
        # Python suggests the other numbers for debuggers, coverage, profilers and optimizers.
        self._tool = next(n for n in (4, 3, 5, 2, 1, 0) if monitoring.get_tool(n) is None)
        monitoring.use_tool_id(self._tool, "coterie")
        monitoring.register_callback(
            self._tool, event, _native.make_monitoring_callback(self._hook)
        )
        monitoring.set_events(self._tool, event)

    def _trace(self, on: bool) -> None:
        _native.trace_all_threads(self._hook if on else None)
        for top in sys._current_frames().values():
            for frame in _stack(top):
                frame.f_trace_opcodes = on
