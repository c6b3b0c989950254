"""Loads the plugin, and gives the forms in which it takes names and text."""

import atexit
import os
from functools import cache
from pathlib import Path

from coterie import _native
from coterie._errors import Error, refusal
from coterie._names import look_up


class _CallbackCloser:
    """Stops the plugin from calling Python, once the last exit handler has returned.

    A handler of any module may still need a store, as JAX's does when it waits for programs. Python
    releases the handlers only after it has run them all, so the work is in `__del__`.
    """

    _is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        # A child of multiprocessing releases its parent's handlers without running them.
        if self._is_exiting:
            _native.close_callbacks()


atexit.register(_CallbackCloser())


def plugin_path() -> Path:
    """What the variable COTERIE_PLUGIN names, or else the plugin in this package."""
    named = os.environ.get("COTERIE_PLUGIN", "").strip()
    return Path(named).expanduser() if named else Path(__file__).parent / "lib/libcoterie.so"


@cache
def load() -> None:
    """Must come before the extension's first call of the plugin."""
    path = plugin_path()
    try:
        _native.load_plugin(os.fsencode(path))
    except Error as error:
        reason = error.message.removeprefix("cannot load the plugin: ")
        raise Error(error.code, f"cannot load the plugin {path}: {reason}") from None


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise refusal(f"{text!r} holds a NUL")
    return os.fsencode(text)


@cache
def constant(family: str, name: str) -> int:
    """The value of COTERIE_<family>_<name>."""
    return look_up(family.lower(), _native.CONSTANTS[family], name)
