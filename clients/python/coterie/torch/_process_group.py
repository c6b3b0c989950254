"""The ProcessGroup for torch 2.11 to 2.13, which cannot have a Backend that is written in Python.

Its calls bypass the dispatcher, so it does for itself what the dispatcher would have done.
"""

import sys
import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from coterie.torch._config import GroupConfig
from coterie.torch._dynamo import never_compiled
from coterie.torch._errors import unsupported
from coterie.torch._methods import BackendMethods, methods_of
from coterie.torch._operations import Operation
from coterie.torch._work import Work

_DEEPEST_CALLER = 8
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_is_key_included = torch._C._dispatch_tls_is_dispatch_key_included
_NO_DERIVATIVE = (
    "an autograd kernel was not registered for this collective of torch.distributed, so the "
    "gradient ignores it; use torch.distributed.nn or the functional collectives"
)


class _ServedByCoterie(type(dist.ProcessGroup)):  # type: ignore[misc]
    def __instancecheck__(cls, group: object) -> bool:
        return isinstance(group, dist.ProcessGroup) and any(
            methods_of(group, device) for device in group._device_types
        )


@never_compiled
class ProcessGroup(BackendMethods, dist.ProcessGroup, metaclass=_ServedByCoterie):
    """A group that is its own backend. Its methods also have these releases' names.

    On any release, `isinstance(group, ProcessGroup)` tells whether Coterie serves the group.
    """

    supports_time_estimate = False
    supports_shrinking = False
    options = None

    def __init__(self, config: GroupConfig) -> None:
        dist.ProcessGroup.__init__(self, config.rank, len(config.global_ranks))
        BackendMethods.__init__(self, config)
        self._name = self._description = ""
        self._batch_in_progress: list[object] | None = None
        self._batch_size = 0

    _allgather_base = BackendMethods.all_gather_single
    allgather_into_tensor_coalesced = BackendMethods.all_gather_single_coalesced
    _reduce_scatter_base = BackendMethods.reduce_scatter_single
    reduce_scatter_tensor_coalesced = BackendMethods.reduce_scatter_single_coalesced
    alltoall_base = BackendMethods.all_to_all_single

    def allreduce(self, tensors: Any, opts: Any = None) -> Work | None:
        first = tensors if isinstance(tensors, Tensor) else tensors[0]
        return Work([first]) if _has_no_data(first) else super().allreduce(tensors, opts)

    def _start_coalescing(self, device: torch.device) -> None:
        self.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> Work:
        return self.end_coalescing()

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        self._monitored_barrier(timeout)

    def eager_connect_single_device(self, device: torch.device) -> None:
        # torch has bound the device to the group that this one replaces.
        self.bound_device_id = device
        super().eager_connect_single_device(device)

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        **ignored: object,
    ) -> "ProcessGroup | None":
        if self._rank not in ranks:
            return None
        name = group_name or f"{self._name}:split:{list(ranks)}"
        store = dist.PrefixStore(f"{name}/", self._config.store)
        child = ProcessGroup(self._config.split(store, ranks, timeout))
        child._name, child._description = name, group_desc or f"{self._description}:split"
        child._connect_like(self)
        return child

    @property
    def _device_types(self) -> list[torch.device]:
        # While it sets a group up, torch takes a listed device to mean a native backend.
        if self not in dist.distributed_c10d._world.pg_map:
            return []
        return [torch.device("cpu")] + [torch.device("cuda")] * torch.cuda.is_available()

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        return self

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def get_group_store(self) -> dist.Store:
        return self._config.store

    # torch's own versions of these methods ask the native backends, and this group has none.

    def getGroupName(self) -> str:  # noqa: N802
        return self._name

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description

    def _run(
        self, name: str, opts: Any, inputs: Sequence[Tensor], operation: Operation, *arguments: Any
    ) -> Work | None:
        if inputs and _has_no_data(inputs[0]):
            return Work(list(inputs))
        return super()._run(name, opts, inputs, operation, *arguments)

    def _transfer(self, name: str, tensor: Tensor, peer: int | None, tag: int) -> Work:
        if _has_no_data(tensor):
            return Work([tensor])
        is_tagged = tensor.is_cpu and self._cpu is not None
        if is_tagged or (batch := _batch_being_started()) is None:
            return BackendMethods._transfer(self, name, tensor, peer, tag)
        if batch is not self._batch_in_progress:
            self._batch_in_progress, self._batch_size = batch, 0
            self.start_coalescing()
        try:
            work = super()._transfer(name, tensor, peer, tag)
        except BaseException:
            self._batch_in_progress = None
            self.drop_coalesced()
            raise
        self._batch_size += 1
        if self._batch_size == len(batch):
            self._batch_in_progress = None
            self.end_coalescing()
        return work


def _has_no_data(tensor: Tensor) -> bool:
    """Whether the call only describes shapes. It raises if a trace would lose the call."""
    # The test for `make_fx` is slow, so cheaper tests come first.
    has_modes = torch._C._len_torch_dispatch_stack() or _is_key_included(_PRE_DISPATCH)
    if torch._C._get_tracing_state() or (has_modes and _is_in_make_fx()):
        raise unsupported(
            "before torch 2.14, a trace would lose this collective; use torch.compile, or the "
            "functional collectives"
        )
    if tensor.requires_grad and tensor.grad_fn is not None and torch.is_grad_enabled():
        tensor.register_hook(lambda _: warnings.warn(_NO_DERIVATIVE, stacklevel=1))
    return tensor.is_meta or (type(tensor) is not Tensor and is_fake(tensor))


def _is_in_make_fx() -> bool:
    # That module is slow to import.
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


def _batch_being_started() -> list[object] | None:
    """The list of operations of the `batch_isend_irecv` that is calling, if any.

    These releases tell only their own groups where a batch begins and ends, so the stack is the
    only place to learn that.
    """
    frame = sys._getframe()
    for _ in range(_DEEPEST_CALLER):
        if frame.f_code.co_name == "batch_isend_irecv" and "p2p_op_list" in frame.f_locals:
            operations: list[object] = frame.f_locals["p2p_op_list"]
            return operations
        if frame.f_back is None:
            break
        frame = frame.f_back
    return None


def create(given: Any, options: object) -> ProcessGroup:
    return ProcessGroup(GroupConfig.from_torch(given, options))
