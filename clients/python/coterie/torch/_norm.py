"""The all-reduce with a residual and an RMSNorm, as a function and as a custom operator."""

from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch import Tensor

from coterie.torch._errors import refusal
from coterie.torch._methods import methods_of
from coterie.torch._tensors import Launch, Operands

_SYNCHRONOUS = SimpleNamespace(asyncOp=False)
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_NO_GROUP = 'all_reduce_rms_norm needs a process group of the backend "coterie"'


def _new_outputs(
    x: Tensor, residual: Tensor | None, weight: Tensor, output_scale: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Checks the shapes, which the plugin does not see, and allocates the results."""
    shape = x.shape
    if weight.dim() != 1 or not shape or weight.shape[0] != shape[-1]:
        raise refusal(
            f"weight has the shape {list(weight.shape)}, but must be one row of x, {list(shape)}"
        )
    if residual is not None and residual.shape != shape:
        raise refusal(f"residual has the shape {list(residual.shape)}, but x has {list(shape)}")
    layout = torch.contiguous_format
    normed_type = None if output_scale is None else torch.float8_e4m3fn
    return (
        torch.empty_like(x, dtype=normed_type, memory_format=layout),
        torch.empty_like(x, memory_format=layout),
    )


def _run(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    eps: float,
    weight_bias: float,
    output_scale: Tensor | None,
    group: dist.ProcessGroup | None,
) -> tuple[Tensor, Tensor]:
    if not isinstance(group, dist.ProcessGroup) or not (ours := methods_of(group, x.device)):
        raise refusal(_NO_GROUP)
    normed, new_residual = _new_outputs(x, residual, weight, output_scale)

    def operation(operands: Operands) -> Launch:
        rows, weights = operands.input(x), operands.input(weight)
        addend = None if residual is None else operands.input(residual)
        scale = None if output_scale is None else operands.input(output_scale)
        out, residual_out = operands.output(normed), operands.output(new_residual)
        return lambda communicator: communicator.all_reduce_rms_norm(
            rows,
            weights,
            eps=eps,
            residual=addend,
            out=out,
            residual_out=residual_out,
            weight_bias=weight_bias,
            output_scale=scale,
        )

    ours._run("all_reduce_rms_norm", _SYNCHRONOUS, [x], operation)
    return normed, new_residual


@torch.library.custom_op("coterie::all_reduce_rms_norm", mutates_args=())
def _operator(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    eps: float,
    weight_bias: float,
    output_scale: Tensor | None,
    group_name: str,
) -> tuple[Tensor, Tensor]:
    group = torch._C._distributed_c10d._resolve_process_group(group_name)
    return _run(x, residual, weight, eps, weight_bias, output_scale, group)


@_operator.register_fake
def _trace(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    _eps: float,
    _weight_bias: float,
    output_scale: Tensor | None,
    _group_name: str,
) -> tuple[Tensor, Tensor]:
    return _new_outputs(x, residual, weight, output_scale)


# The other ranks make the call whatever this rank does with its results. So the compiler must not
# drop the call or move it past another.
if hasattr(_operator, "register_effect"):
    _operator.register_effect(torch.library.EffectType.ORDERED)


def _needs_dispatcher(*tensors: Tensor | None) -> bool:
    """Whether autograd, a tracer or a tensor subclass must see the call."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    has_grad = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES or (has_grad and tensor.requires_grad)
        ):
            return True
    return False


def all_reduce_rms_norm(
    x: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    eps: float,
    group: dist.ProcessGroup | None = None,
    *,
    weight_bias: float = 0.0,
    output_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Sums `x` over the group, adds `residual`, and normalizes the last dimension, in one call.

    It returns the normalized tensor and the new residual, and changes no input. `weight_bias` is
    added to each weight. With an `output_scale`, a tensor of one float32, the normalized tensor is
    divided by it and has the type float8_e4m3fn. The call has no gradient.
    """
    chosen = dist.group.WORLD if group is None else group
    if not _needs_dispatcher(x, residual, weight, output_scale):
        # The dispatcher would cost more than a small call does.
        return _run(x, residual, weight, eps, weight_bias, output_scale, chosen)
    if not isinstance(chosen, dist.ProcessGroup):
        raise refusal(_NO_GROUP)
    name = chosen.group_name
    normed, new_residual = _operator(x, residual, weight, eps, weight_bias, output_scale, name)
    return normed, new_residual
