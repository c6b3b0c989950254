"""The Backend that torch's dispatcher calls, from torch 2.14 on."""

import os
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from coterie.torch._config import GroupConfig
from coterie.torch._dynamo import never_compiled
from coterie.torch._methods import BackendMethods
from coterie.torch._workarounds import TORCH_VERSION

_FLIGHT_RECORDER_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
# torch's debug wrapper holds only the C++ half of a backend, so this holds the Python half.
_wrapped: set["Backend"] = set()


@never_compiled
class Backend(BackendMethods, c10d.Backend):
    """It is written in Python, so that it needs no build for each release of torch."""

    def __init__(self, config: GroupConfig, group: dist.ProcessGroup | None = None) -> None:
        """`group` is the process group that this backend is about to join, if that is known."""
        c10d.Backend.__init__(self, config.rank, len(config.global_ranks))
        BackendMethods.__init__(self, config)
        # The group holds this backend, so keep it only if it is needed.
        self._group_to_record = group if _must_attach_flight_recorder() else None
        self._flight_recorder: c10d.FlightRecorderHook | None = None
        if dist.get_debug_level() == dist.DebugLevel.DETAIL:
            _wrapped.add(self)

    @property
    def options(self) -> c10d.Backend.Options:
        options = c10d.Backend.Options("coterie", self._config.timeout)
        options.global_ranks_in_group = list(self._config.global_ranks)
        return options

    def split(
        self, store: dist.Store, ranks: Sequence[int], options: c10d.Backend.Options
    ) -> c10d.Backend | None:
        """Every rank of this group calls it, but only `ranks` take part."""
        if self._rank in ranks:
            child = Backend(self._config.split(store, ranks, options._timeout))
            child._connect_like(self)
            return child
        # Before torch 2.16, None would crash. The workaround for `split_group` drops this backend.
        return c10d.Backend(0, 1) if TORCH_VERSION < (2, 16) else None

    def monitored_barrier(self, opts: dist.BarrierOptions, wait_all_ranks: bool = False) -> None:
        self._monitored_barrier(getattr(opts, "timeout", opts))

    def _set_group_uid(self, name: str) -> None:
        """torch calls this once the backend has joined its group."""
        super()._set_group_uid(name)
        group, self._group_to_record = self._group_to_record, None
        if group is not None:
            self._attach_flight_recorder(group)

    def _attach_flight_recorder(self, group: dist.ProcessGroup) -> None:
        if _must_attach_flight_recorder():
            self._flight_recorder = c10d.FlightRecorderHook.attach(group)

    def shutdown(self) -> None:
        # The recorder holds the group, which holds this backend.
        self._flight_recorder = None
        _wrapped.discard(self)
        super().shutdown()


def _must_attach_flight_recorder() -> bool:
    """From 2.16 on, torch attaches its recorder by itself.

    Before that the user must ask for the recorder, since it slows a small call by a third.
    """
    sizes = (os.environ.get(name, "").strip() for name in _FLIGHT_RECORDER_VARIABLES)
    return TORCH_VERSION < (2, 16) and int(next(filter(None, sizes), "0")) > 0


def create(given: Any, options: object) -> Backend:
    return Backend(GroupConfig.from_torch(given, options), given.process_group)
