"""One primitive for all the collectives. Each rank's block is on the leading axis."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core, dispatch
from jax._src import mesh as meshes
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir
from jax.sharding import Mesh, PartitionSpec

from coterie._arrays import NUMPY_NAMES
from coterie.jax import _custom_call, _runtime, _with_lax
from coterie.jax._order import ORDER, Order


@dataclass(frozen=True)
class Call:
    kind: str
    axes: tuple[Hashable, ...]
    groups: tuple[tuple[int, ...], ...] | None
    """The `axis_index_groups`."""
    reduction: str
    num_ranks: int = 0
    pairs: tuple[tuple[int, int], ...] = ()
    is_replicated: bool = False
    """Whether the result's type says that it is the same along the axes."""


collective = Primitive("coterie_collective")
dispatch.prim_requires_devices_during_lowering.add(collective)


def _result_type(operand: Any, *, call: Call) -> tuple[Any, set[Order]]:
    shape = operand.shape
    if call.kind == "all_gather":
        shape = (call.num_ranks, *shape)
    elif call.kind == "reduce_scatter":
        shape = shape[1:]
    varying = operand.mat.varying - set(call.axes if call.is_replicated else ())
    result = operand.update(
        shape=shape,
        sharding=operand.sharding.update(spec=PartitionSpec()),
        manual_axis_type=operand.mat.update(varying=varying),
    )
    return result, {ORDER}


def _differentiate(primals: Any, tangents: Any, *, call: Call) -> tuple[Any, Any]:
    if call.reduction not in ("sum", "average"):
        raise NotImplementedError(
            f"the reduction {call.reduction} has no derivative; gather and reduce in JAX, "
            "or use jax.lax.stop_gradient"
        )
    return collective.bind(*primals, call=call), collective.bind(*tangents, call=call)


def _transpose(cotangent: Any, operand: Any, *, call: Call) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None]
    if call.reduction == "average":
        cotangent = cotangent / call.num_ranks
    if call.is_replicated:
        cotangent = lax.pcast(cotangent, call.axes, to="varying")
        if call.kind == "all_gather":
            cotangent = lax.dynamic_index_in_dim(cotangent, lax.axis_index(call.axes), 0, False)
        return [cotangent]
    duals = {"all_gather": "reduce_scatter", "reduce_scatter": "all_gather"}
    dual = replace(
        call,
        kind=duals.get(call.kind, call.kind),
        reduction="sum",
        pairs=tuple((target, source) for source, target in call.pairs),
    )
    return [collective.bind(cotangent, call=dual)]


def _in_lax(x: Any, *, call: Call) -> Any:
    """What the primitive computes."""
    axes, groups = call.axes, call.groups
    if call.kind == "all_reduce":
        return _with_lax.all_reduce(x, axes, groups, call.reduction)
    if call.kind == "reduce_scatter":
        return _with_lax.reduce_scatter(x, axes, groups, call.reduction, 0, False)
    if call.kind == "all_gather":
        return lax.all_gather(x, axes, axis_index_groups=groups)
    if call.kind == "all_to_all":
        return lax.all_to_all(x, axes, 0, 0, axis_index_groups=groups)
    return lax.ppermute(x, axes, call.pairs)


def _batch(mapped: Any, operands: Any, dimensions: Any, *, call: Call) -> tuple[Any, int | None]:
    (x,), (dimension,) = operands, dimensions
    if mapped.name in call.axes:  # The vmap's axis hides the mesh's axis of the same name.
        twin = partial(_in_lax, call=call)
        return jax.vmap(twin, dimension, axis_name=mapped.name, axis_size=mapped.size)(x), 0
    if dimension is None:
        return collective.bind(x, call=call), None
    result = collective.bind(jnp.moveaxis(x, dimension, -1), call=call)
    return result, result.ndim - 1


def _widened(x: Any, *, call: Call) -> Any:
    """Makes the call in a type that Coterie has, and that holds every value of the array's type."""
    wide = jnp.float32 if jnp.issubdtype(x.dtype, jnp.floating) else jnp.int8
    return collective.bind(x.astype(wide), call=call).astype(x.dtype)


def _device_groups(context: Any, call: Call) -> list[list[int]] | None:
    """The ids of each group's devices, if they are known."""
    mesh = context.module_context.axis_context.mesh
    concrete = mesh if isinstance(mesh, Mesh) else meshes.get_concrete_mesh()
    if concrete is None or concrete.shape_tuple != mesh.shape_tuple:
        return None
    inner = [mesh.axis_names.index(axis) for axis in call.axes]
    ids = np.moveaxis(concrete.device_ids, inner, range(-len(inner), 0))
    if call.groups is not None:
        ids = ids.reshape(-1, np.size(call.groups))[:, np.ravel(call.groups)]
    groups: list[list[int]] = ids.reshape(-1, call.num_ranks).tolist()
    return groups


_lower_in_lax = mlir.lower_fun(_in_lax, multiple_results=False)


def _lower(platform: str, context: Any, operand: Any, *, call: Call) -> Any:
    # A random key is an array of integers by now.
    given, made = map(core.physical_aval, (context.avals_in[0], context.avals_out[0]))
    groups = _device_groups(context, call)
    if groups is None or given.dtype == jax.dtypes.float0:
        return _lower_in_lax(context, operand, call=call)
    dtype = NUMPY_NAMES.get(given.dtype.name)
    # Coterie reduces two of the 8-bit floats, and moves the others as bytes.
    if given.dtype.name.startswith("float8") and dtype not in ("f8e4m3fn", "f8e5m2"):
        dtype = None if "reduce" in call.kind else "u8"
    if dtype is None:
        return mlir.lower_fun(_widened, multiple_results=False)(context, operand, call=call)
    if dtype in ("c64", "c128") and call.reduction in ("min", "max"):
        raise TypeError(f"complex numbers have no {call.reduction}")
    _runtime.prepare(platform)
    attributes = _custom_call.attributes(
        call.kind, [dtype], groups, reduction=call.reduction, pairs=call.pairs
    )
    token = context.tokens_in.get(ORDER)
    result, token = stablehlo.CustomCallOp(
        [ir.RankedTensorType.get(made.shape, operand.type.element_type), token.type],
        [operand, token],
        call_target_name=_custom_call.TARGET,
        has_side_effect=True,
        api_version=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 4),
        backend_config=ir.Attribute.parse(attributes),
        operand_layouts=_row_major(given.ndim, 0),
        result_layouts=_row_major(made.ndim, 0),
    ).results
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({ORDER: token})))
    return [result]


def _row_major(*ranks: int) -> Any:
    orders = (np.arange(rank, dtype=np.int64)[::-1].copy() for rank in ranks)
    return ir.ArrayAttr.get(
        [ir.DenseIntElementsAttr.get(order, type=ir.IndexType.get()) for order in orders]
    )


collective.def_impl(partial(dispatch.apply_primitive, collective))
collective.def_effectful_abstract_eval(_result_type)
ad.primitive_jvps[collective] = _differentiate
ad.primitive_transposes[collective] = _transpose
batching.fancy_primitive_batchers[collective] = _batch
mlir.register_lowering(collective, _lower_in_lax)
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(collective, partial(_lower, _platform), platform=_platform)
