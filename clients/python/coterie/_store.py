"""Adapts a Python key-value store to the callbacks through which ranks bootstrap."""

from typing import Protocol

from coterie._callbacks import Callback


class Store(Protocol):
    """A key-value store that all ranks reach. Its methods are called on Coterie's threads.

    It may have two more methods:

    - `blocking_get(key: str, timeout: float) -> bytes | None` waits up to `timeout` seconds for a
      value, and returns None if none came. Without it, Coterie polls `try_get`.
    - `delete_key(key: str)` deletes a key, which may have no value. Without it, every key stays.

    If a method does not return, the call that needs it still fails at its deadline.
    """

    def put(self, key: str, value: bytes) -> object:
        """If the key already has a value, keeping it is best, but replacing it is allowed."""

    def try_get(self, key: str) -> bytes | None:
        """Does not wait for a value."""


def optional_methods(store: Store | None) -> tuple[bool, bool]:
    """Whether the store has `blocking_get`, and whether it has `delete_key`."""
    can_block = callable(getattr(store, "blocking_get", None))
    return can_block, callable(getattr(store, "delete_key", None))


def wrap_store(store: Store) -> Callback:
    """The plugin passes the name of a method, and then the method's arguments."""

    def access(method: str, *arguments: object) -> object:
        return getattr(store, method)(*arguments)

    return Callback(access)
