"""Hooks the rewriting of collectives into XLA's compiler for CPUs, and into JAX's caches."""

import hashlib
import logging
import threading
from functools import cache
from typing import Any

import jax
import numpy as np
from jax._src import cache_key, lib

from coterie.jax import _machines, _runtime

_OLDEST_JAX = (0, 10, 2)
_NAME = "coterie"
_PRE_SCHEDULER = 0

_logger = logging.getLogger("coterie.jax")
_lock = threading.Lock()
_jax_cache_key: Any = None
"""What `cache_key.get` was before `install`, or None if Coterie is not installed."""


def install() -> None:
    """Makes JAX's programs on CPUs use Coterie for their collectives. Every process calls it.

    It may come before or after `jax.distributed.initialize`. Functions that have been compiled
    already are compiled again, except for what `.compile()` has returned.
    """
    global _jax_cache_key
    if min(jax.__version_info__, lib.version) < _OLDEST_JAX:
        raise RuntimeError(
            f"coterie.jax.install() needs JAX {'.'.join(map(str, _OLDEST_JAX))} or later, "
            f"but this is jax {jax.__version__} with jaxlib {lib.version_str}"
        )
    # Only this needs protobuf. Its absence must show now, and not within the compiler.
    from coterie.jax import _rewrite  # noqa: F401

    with _lock:
        if _jax_cache_key is None:
            # jax.extend.xla.register_hlo_module_transformation does just this, but first starts
            # the backends, after which JAX refuses jax.distributed.initialize.
            lib._xla.register_xla_transform(_NAME, _PRE_SCHEDULER, _transform)
            _jax_cache_key, cache_key.get = cache_key.get, _cache_key
            jax.clear_caches()


def uninstall() -> None:
    """Undoes `install`. Every process calls it."""
    global _jax_cache_key
    with _lock:
        if _jax_cache_key is not None:
            lib._xla.clear_xla_transform(_NAME, _PRE_SCHEDULER)
            cache_key.get, _jax_cache_key = _jax_cache_key, None
            jax.clear_caches()


def _transform(serialized: bytes) -> bytes | None:
    from coterie.jax import _hlo, _rewrite

    _machines.announce()
    module = _hlo.Module.FromString(serialized)
    columns = module.device_assignment.computation_devices
    ids = {device for column in columns for device in column.replica_device_ids}
    if len(ids) < 2:
        return None
    machines = _machines.machines_of([d for d in jax.devices("cpu") if d.id in ids])
    outcome = _rewrite.rewrite(module, machines)
    for reason in outcome.reasons:
        _warn_once(reason)
    if total := outcome.num_taken + len(outcome.reasons):
        _logger.info("%s: Coterie runs %d of %d collectives", module.name, outcome.num_taken, total)
    if not outcome.num_taken:
        return None
    _runtime.prepare("cpu")
    return bytes(module.SerializeToString())


@cache
def _warn_once(reason: str) -> None:
    _logger.warning("%s", reason)


def _cache_key(
    module: Any, devices: Any, options: Any, backend: Any, *more: Any, **named: Any
) -> str:
    """Adds to the key of the cache on disk all that the rewriting depends on.

    JAX's own key has no trace of the rewriting, and on CPUs none of the devices' order.
    """
    key: str = _jax_cache_key(module, devices, options, backend, *more, **named)
    if backend.platform != "cpu":
        return key
    _machines.announce()
    devices = np.ravel(list(devices))
    if devices.size < 2:
        return key
    # A program that comes from the cache skips `_transform`.
    version = _runtime.prepare("cpu").plugin_version
    machines = list(_machines.machines_of(devices).values())
    names = [machine.name for machine in machines]
    places = [(names.index(machine.name), machine.has_ucx) for machine in machines]
    facts = (version, options.device_assignment.serialize(), places)
    return f"{key}-coterie-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"
