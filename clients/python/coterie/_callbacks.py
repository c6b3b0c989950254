"""The Python functions that the plugin calls, on any thread, and their exceptions."""

import itertools
import weakref
from collections.abc import Callable

from coterie._errors import Code, Error

_numbers = itertools.count(1)
_callbacks: weakref.WeakValueDictionary[int, "Callback"] = weakref.WeakValueDictionary()


class Callback:
    """The function behind one `user_arg`. Once this is collected, the plugin's calls of it fail."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.user_arg = next(_numbers)
        _callbacks[self.user_arg] = self


def dispatch(user_arg: int, arguments: tuple[object, ...]) -> object:
    if (callback := _callbacks.get(user_arg)) is None:
        raise Error(Code.UNAVAILABLE, "its Python object is gone")
    return callback.function(*arguments)


def describe(error: BaseException) -> tuple[int, bytes]:
    """The code and the message that the plugin gets for a callback's exception."""
    if isinstance(error, Error):
        return error.code, error.message.encode(errors="replace")
    return Code.UNKNOWN, f"{type(error).__name__}: {error}".encode(errors="replace")
