"""The client, which holds a backend, options and a store."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from coterie import _failures, _native, _ucx
from coterie._errors import refusal
from coterie._failure_tracker import FailureTracker, SharedWeakSet
from coterie._names import fold
from coterie._native import Handle
from coterie._plugin import c_string, load
from coterie._store import Store, optional_methods, wrap_store

_keys = itertools.count(1)


@dataclass(frozen=True, kw_only=True)
class Capability:
    is_available: bool
    detail: str
    """What was found, or why it is missing."""

    def __bool__(self) -> bool:
        return self.is_available


def capabilities_of(entries: Iterable[tuple[str, bool, str]]) -> dict[str, Capability]:
    return {name: Capability(is_available=flag, detail=detail) for name, flag, detail in entries}


def _option_text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1):.3f}ms"
    return "" if value is None else str(value)


def gpu_backend(options: Mapping[str, object]) -> str:
    """The backend for a framework's GPU tensors: the GPU backend that is named, or else "cuda"."""
    named = str(options.get("backend") or os.environ.get("COTERIE_BACKEND", ""))
    return "cuda" if fold(named) in ("", "auto", "host") else named


def framework_job(name: str) -> dict[str, str]:
    """The option `job_id` for a framework's store, which holds one job however it was launched."""
    return {"job_id": os.environ.get("COTERIE_JOB_ID", "").strip() or name}


class Client(Handle):
    """A backend, options and a store. One serves a whole process.

    The options are those of docs/options.md, as in `Client(backend="host", timeout="30s")`.
    Ranks that are processes bootstrap through `store`, or the option `store_directory`.

    When a call on a GPU fails, its Error is raised before the program can use the output.
    `on_failure` replaces that: it runs on a thread of Coterie's while the call's stream is held,
    and must not wait for the GPU or for other threads. What it raises is raised in the program.
    """

    def __init__(
        self,
        *,
        store: Store | None = None,
        on_failure: Callable[[_failures.Failure], object] | None = None,
        **options: object,
    ) -> None:
        if on_failure is not None and not callable(on_failure):
            raise refusal(f"on_failure must be a function, not {on_failure!r}")
        key = next(_keys)
        self._handler = None if on_failure is None else _failures.Handler(key, on_failure)
        self._store = None if store is None else wrap_store(store)
        # The workers of multiprocessing end with os._exit, which the other ranks take for a
        # death. A receiver that was late for a worker's last broadcast would then fail.
        given = _option_text(options.pop("run_ahead", os.environ.get("COTERIE_RUN_AHEAD")))
        options = {"run_ahead": given.strip() or False, **options}
        if ucx := _ucx.library():
            options = {"ucx_library": ucx, **options}
        pairs = [(c_string(name), c_string(_option_text(value))) for name, value in options.items()]
        load()
        store_key = 0 if self._store is None else self._store.user_arg
        super().__init__(_native.create_client(pairs, store_key, *optional_methods(store), key))
        version, backend, num_devices, timeout_ms = _native.describe_client(self)
        self.plugin_version: str = version
        self.backend: str = backend
        self.num_devices: int = num_devices
        self.timeout = timedelta(milliseconds=timeout_ms)
        self._tracker = FailureTracker(key, is_gpu=self.backend != "host")
        self._clique_trackers: SharedWeakSet[FailureTracker] = SharedWeakSet()
        if self._tracker.is_gpu:
            _failures.start()

    def capabilities(self) -> dict[str, Capability]:
        """What this machine offers, whichever backend the client has."""
        return capabilities_of(_native.client_capabilities(self))

    def cancel(self) -> None:
        """Cancels every clique of the client for good, those being created included."""
        _native.cancel_client(self)
        for tracker in [self._tracker, *self._clique_trackers]:
            tracker.mark_notified()
