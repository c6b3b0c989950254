"""Registers the native handlers with XLA, and creates the clients that they use."""

import os
import threading
import time
from typing import Any

import jax
from jax._src import dispatch, distributed

import coterie
from coterie._client import Client, framework_job, gpu_backend
from coterie._native import xla
from coterie.jax import _launches
from coterie.jax._custom_call import TARGET

jax.ffi.register_ffi_target(TARGET, xla.cpu_handler, "cpu")
jax.ffi.register_ffi_target(TARGET, xla.gpu_handler, "CUDA")

_lock = threading.RLock()
_options: dict[str, Any] = {}
_clients: dict[str, Client] = {}
# For each client, what `_find_devices` gave when it was made.
_devices: dict[str, tuple[Any, dict[int, int]]] = {}
# Replaced clients are kept, since a handler may still be using them.
_replaced_clients: list[Client] = []


class Error(coterie.Error, jax.errors.JaxRuntimeError):
    """A failure of a call. Its `devices_at_fault` are the ids of JAX's devices."""


def _translate(error: coterie.Error) -> Error:
    ids = list(error.devices_at_fault)
    message = error.message + (f"; the devices at fault have the ids {ids}" if ids else "")
    return Error(error.code, message, error.ranks_at_fault, ids)


class _CoordinatorStore:
    """The store of `jax.distributed`."""

    def __init__(self, service: Any) -> None:
        self._service = service
        self._overdue_keys: set[str] = set()

    def put(self, key: str, value: bytes) -> None:
        try:
            self._service.key_value_set_bytes(key, value)
        except jax.errors.JaxRuntimeError as error:
            if "ALREADY_EXISTS" not in str(error):
                raise

    def try_get(self, key: str) -> bytes | None:
        try:
            return bytes(self._service.key_value_try_get_bytes(key))
        except jax.errors.JaxRuntimeError as error:
            if "NOT_FOUND" not in str(error):
                raise
        return None

    def blocking_get(self, key: str, timeout: float) -> bytes | None:
        # The service keeps each wait that has timed out, and sends the value to every one of them
        # in the end. So a key is awaited there only once, and is polled after that.
        if key in self._overdue_keys:
            if (value := self.try_get(key)) is None:
                time.sleep(timeout)
            else:
                self._overdue_keys.discard(key)
            return value
        try:
            return bytes(self._service.blocking_key_value_get_bytes(key, round(timeout * 1000)))
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise
        self._overdue_keys.add(key)
        return None

    def delete_key(self, key: str) -> None:
        self._service.key_value_delete(key)


def _find_devices(platform: str) -> tuple[Any, dict[int, int]]:
    """The service of `jax.distributed`, if any, and the id of each local device by its ordinal."""
    devices = jax.local_devices(backend=platform)
    ids = {(d.id if platform == "cpu" else d.local_hardware_id): d.id for d in devices}
    return distributed.global_state.client, ids


def _connect(platform: str) -> None:
    is_gpu = platform != "cpu"
    service, ids = _find_devices(platform)
    backend = gpu_backend(_options) if is_gpu else "host"
    options = {**framework_job("jax"), **_options, "backend": backend}
    if not (is_gpu or option("algorithm") or option("tuning_file")):
        # Cliques that span processes ignore this.
        options["algorithm"] = "one_process"
    client = Client(
        store=None if service is None else _CoordinatorStore(service),
        **options,
    )
    xla.set_client(is_gpu, client.handle, ids)
    _devices[platform] = service, ids
    if (replaced := _clients.get(platform)) is not None:
        _replaced_clients.append(replaced)
        replaced._tracker.mark_notified()
    _clients[platform] = client
    if is_gpu:
        client._tracker.translate = _translate
        _launches.trackers[platform] = client._tracker


def prepare(platform: str) -> Client:
    with _lock:
        # The devices change when a program clears JAX's backends.
        if _devices.get(platform) != _find_devices(platform):
            _connect(platform)
        return _clients[platform]


def option(name: str) -> object:
    """What `initialize` was given for the option, or else its variable."""
    return _options.get(name) or os.environ.get(f"COTERIE_{name.upper()}", "")


def initialize(**options: Any) -> None:
    """Sets the options of docs/options.md, and starts afresh with new cliques.

    Without it, the defaults apply. After a failure, every process calls it once its calls have
    ended. With several processes, `jax.distributed.initialize` comes first.
    """
    # This refuses a bad option before anything has changed.
    Client(store=None, **{**options, "backend": "host"}).close()
    with _lock:
        _options.clear()
        _options.update(options)
        # A call that has failed leaves its error in the token that orders the next.
        dispatch.runtime_tokens.clear()
        for platform in {*_clients, "cpu" if jax.default_backend() == "cpu" else "cuda"}:
            _connect(platform)


def check_health() -> None:
    """Raises the failure of any clique, even of one that is idle."""
    for is_gpu in (True, False):
        try:
            xla.check_health(is_gpu)
        except coterie.Error as error:
            for tracker in _launches.trackers.values() if is_gpu else ():
                tracker.mark_notified()
            devices = sorted(error.devices_at_fault)
            raise Error(error.code, error.message, error.ranks_at_fault, devices) from None


def num_calls() -> int:
    """How many collectives Coterie has started for JAX in this process, over all its devices."""
    return xla.num_calls()
