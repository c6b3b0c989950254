"""Mends the few places where torch treats a backend in Python differently from its own.

Each workaround wraps one of torch's methods, and changes nothing for other backends.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves

from coterie.torch._methods import methods_of
from coterie.torch._work import BatchWork, unwrap

TORCH_VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])

_kernels = torch.library.Library("c10d", "IMPL")


def apply() -> None:
    _wrap(DistributedDataParallel, "_register_builtin_comm_hook", _register_builtin_comm_hook)
    for module in (dist, dist.distributed_c10d):
        module._coalescing_manager = _mend_coalescing(module._coalescing_manager)
    if TORCH_VERSION >= (2, 14):
        _forward_to_work("is_success", "exception")
        _pass_lazy_tensors()
        _wrap(dist.ProcessGroup, "name", _name)
        _wrap(DistributedDataParallel, "_get_ddp_logging_data", _get_ddp_logging_data)
    if (2, 14) <= TORCH_VERSION < (2, 16):
        _forward_to_work("is_completed", "result", "source_rank", "_source_rank")
        _forward_to_work("synchronize", "block_current_stream")
        _wrap(dist.ProcessGroup, "split_group", _split_group)
        _wrap(dist.ProcessGroup, "gather_single", _gather_single)


def _wrap(cls: type, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the object, the original method, and then the method's arguments."""
    setattr(cls, name, functools.partialmethod(wrapper, getattr(cls, name)))


def _forward_to_work(*names: str) -> None:
    """The dispatcher hides a Python Work in a holder, which does not forward these methods.

    A loop that polls `is_completed` would never end, and a failure would pass for a success.
    """

    def forward(name: str, holder: dist.Work, original: Callable[..., Any]) -> Any:
        work = unwrap(holder)
        return original(holder) if work is None else getattr(work, name)()

    for name in names:
        _wrap(dist.Work, name, functools.partial(forward, name))


def _mend_coalescing(original: Callable[..., Any]) -> Callable[..., Any]:
    """After an exception, torch's manager would go on collecting the group's calls, and run none.

    It also gives one Work for all the calls, while programs that were written for Gloo expect one
    for each transfer of a `batch_isend_irecv`.
    """

    @contextmanager
    @functools.wraps(original)
    def manager(
        group: dist.ProcessGroup | None = None,
        device: torch.device | None = None,
        async_ops: bool = False,
    ) -> Iterator[Any]:
        group = group or dist.group.WORLD
        methods = group and methods_of(group, torch.device(device or "cpu"))
        try:
            with original(group, device, async_ops) as calls:
                yield calls
        except BaseException:
            if methods:
                dist.distributed_c10d._world.pg_coalesce_state.pop(group, None)
                methods.drop_coalesced()
            raise
        if methods and calls.works and isinstance(batch := unwrap(calls.works[-1]), BatchWork):
            calls.works[-1:] = batch.parts

    return manager


def _pass_lazy_tensors() -> None:
    """The dispatcher would hand over a copy of a lazy output, and the result would be lost.

    These kernels run only for a call that has such a tensor, as `z.conj().imag` is.
    """
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::"):
            operator = getattr(torch.ops.c10d, name.removeprefix("c10d::")).default
            for key in (DispatchKey.Conjugate, DispatchKey.Negative, DispatchKey.ZeroTensor):
                original = torch.library.get_kernel(operator, key)
                kernel = functools.partial(_dispatch_lazy, operator, key, original)
                _kernels.impl(operator, kernel, key.name, with_keyset=True)


def _dispatch_lazy(
    operator: Any, key: DispatchKey, original: Any, keys: Any, *arguments: Any
) -> Any:
    leaves = tree_leaves(arguments)
    device = next(leaf for leaf in leaves if isinstance(leaf, Tensor)).device
    # The process group is the first boxed argument of every collective.
    boxed = next((leaf for leaf in leaves if isinstance(leaf, torch.ScriptObject)), None)
    if boxed is None or methods_of(dist.ProcessGroup.unbox(boxed), device) is None:
        return original.call_boxed(keys, *arguments)
    return operator.redispatch(keys.remove(key), *arguments)


def _register_builtin_comm_hook(
    model: DistributedDataParallel, original: Callable[..., None], comm_hook_type: Any
) -> None:
    """The C++ hook FP16_COMPRESS refuses Python's futures, so torch's Python version of it runs."""
    is_ours = methods_of(model.process_group, torch.device(model.device_type)) is not None
    if is_ours and comm_hook_type == dist.BuiltinCommHookType.FP16_COMPRESS:
        from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

        model.register_comm_hook(model.process_group, default_hooks.fp16_compress_hook)
        model.logger._set_comm_hook_name(str(comm_hook_type))
    else:
        original(model, comm_hook_type)


def _name(group: dist.ProcessGroup, original: Callable[..., str]) -> str:
    """torch calls a group "custom" unless its backend is one of torch's own."""
    name = original(group)
    is_ours = name == "custom" and any(methods_of(group, each) for each in group._device_types)
    return "coterie" if is_ours else name


def _get_ddp_logging_data(
    model: DistributedDataParallel, original: Callable[..., dict[str, Any]]
) -> dict[str, Any]:
    """DDP's C++ has recorded the name that `_name` replaces."""
    data = original(model)
    if data.get("backend_name") == "custom":
        data["backend_name"] = model.process_group.name()
    return data


def _split_group(
    group: dist.ProcessGroup,
    original: Callable[..., Any],
    ranks: Sequence[int],
    *arguments: Any,
    **keywords: Any,
) -> dist.ProcessGroup | None:
    """A backend in Python cannot say that this rank is left out, and never sees the new group."""
    child = original(group, ranks, *arguments, **keywords)
    if group.rank() not in ranks:
        return None
    backends: set[Any] = {methods_of(child, device) for device in child._device_types}
    for backend in backends - {None}:
        backend._attach_flight_recorder(child)
    return child


def _gather_single(
    group: dist.ProcessGroup,
    original: Callable[..., Any],
    output: Tensor,
    input: Tensor,
    *rest: Any,
    **keywords: Any,
) -> dist.Work | None:
    """The dispatcher has no way to this method of a backend in Python."""
    if (methods := methods_of(group, input.device)) is None:
        return original(group, output, input, *rest, **keywords)
    return methods.gather_single(output, input, *rest, **keywords)
