"""Adapts a Python key-value store to the callbacks through which ranks bootstrap."""

from typing import Protocol

from coterie._callbacks import Callback


class Store(Protocol):
    """A key-value store that all ranks reach. Its methods are called from any thread."""

    def put(self, key: str, value: bytes) -> object:
        """If the key already has a value, keeping it is best, but replacing it is allowed."""

    def try_get(self, key: str) -> bytes | None:
        """Does not wait for a value."""


def wrap_store(store: Store) -> Callback:
    """The plugin passes a key and a value to put, and only a key to get."""

    def access(key: str, value: bytes | None = None) -> object:
        return store.try_get(key) if value is None else store.put(key, value)

    return Callback(access)
