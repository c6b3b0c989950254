"""Finds out which processes of `jax.distributed` are on one machine, through its store."""

import json
import os
from dataclasses import astuple, dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import jax
from jax._src import distributed

from coterie import _ucx
from coterie._errors import Code
from coterie.jax import _runtime


@dataclass(frozen=True)
class Machine:
    """Where a process is."""

    name: str = ""
    has_ucx: bool = True


def _key(process: int) -> str:
    return f"coterie/jax/machine/{process}"


def _own_machine() -> str:
    """Ranks can share memory if they have this in common, as in runtime/bootstrap/identity.cc."""
    boot_id, network = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/net")
    kernel = boot_id.read_text("ascii") if boot_id.exists() else os.uname().nodename
    name = str(_runtime.option("machine_name")).strip()
    return repr((kernel, network.exists() and network.stat().st_ino, os.geteuid(), name))


@cache
def _publish(service: Any) -> None:
    key = _key(distributed.global_state.process_id)
    has_ucx = _ucx.is_usable(_ucx.library(str(_runtime.option("ucx_library"))))
    own = json.dumps(astuple(Machine(_own_machine(), has_ucx)))
    service.key_value_set(key, own, allow_overwrite=True)


def announce() -> None:
    """Tells the other processes where this process is. It does not wait for them."""
    if (service := distributed.global_state.client) is not None:
        _publish(service)


@cache
def _look_up(service: Any, process: int) -> Machine:
    timeout = _runtime.prepare("cpu").timeout
    try:
        text = service.blocking_key_value_get(_key(process), timeout // timedelta(milliseconds=1))
        return Machine(*json.loads(text))
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" not in str(error):
            raise
    raise _runtime.Error(
        Code.DEADLINE_EXCEEDED,
        f"process {process} has compiled nothing with Coterie after {timeout}; "
        "every process must call coterie.jax.install()",
    )


def machines_of(devices: Any) -> dict[int, Machine]:
    """Gives the machine of each device, by its id. It waits for their processes to announce."""
    service = distributed.global_state.client
    is_spread = len({device.process_index for device in devices}) > 1
    return {d.id: _look_up(service, d.process_index) if is_spread else Machine() for d in devices}
