"""The public collectives, which reshape their arrays and bind one primitive.

Each has a twin in `jax.lax`, which checks the arguments, gives the result's type, and does the work
where Coterie has no part to play.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from coterie._names import fold
from coterie._plugin import constant
from coterie.jax import _with_lax
from coterie.jax._primitive import Call, collective
from coterie.jax._with_lax import Groups

PyTree: TypeAlias = Any
AxisName: TypeAlias = Hashable | Sequence[Hashable]


def all_reduce(
    x: PyTree, axis_name: AxisName, *, axis_index_groups: Groups = None, reduction: str = "sum"
) -> PyTree:
    """Like `lax.psum`. `reduction` may be any of docs/numbers.md, such as "average" or "max"."""
    call = _describe("all_reduce", axis_name, axis_index_groups, reduction)

    def twin(leaf: Any) -> Any:
        return _with_lax.all_reduce(leaf, call.axes, call.groups, call.reduction)

    def reduce(leaf: Any) -> Any:
        # A constant is the same on all devices, so its sum is static.
        if call.reduction in ("sum", "average") and not isinstance(leaf, jax.core.Tracer):
            return twin(leaf)
        return _run(leaf, call, twin, _bind)

    return jax.tree.map(reduce, x)


def all_gather(
    x: PyTree,
    axis_name: AxisName,
    *,
    axis_index_groups: Groups = None,
    axis: int = 0,
    tiled: bool = False,
    to: str = "varying",
) -> PyTree:
    """Like `lax.all_gather`."""
    call = _describe("all_gather", axis_name, axis_index_groups)
    twin = partial(
        lax.all_gather,
        axis_name=call.axes,
        axis_index_groups=call.groups,
        axis=axis,
        tiled=tiled,
        to=to,
    )
    return _map(x, call, twin, lambda leaf, call: _join(_bind(leaf, call), axis, tiled))


def reduce_scatter(
    x: PyTree,
    axis_name: AxisName,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: Groups = None,
    tiled: bool = False,
    reduction: str = "sum",
) -> PyTree:
    """Like `lax.psum_scatter`, with the reductions of `all_reduce`."""
    call = _describe("reduce_scatter", axis_name, axis_index_groups, reduction)

    def twin(leaf: Any) -> Any:
        # As in lax.psum, the sum of booleans counts them.
        if jax.typeof(leaf).dtype == bool and call.reduction in ("sum", "average"):
            leaf = jnp.asarray(leaf, jnp.int32)
        return _with_lax.reduce_scatter(
            leaf, call.axes, call.groups, call.reduction, scatter_dimension, tiled
        )

    return _map(
        x, call, twin, lambda leaf, call: _bind(_cut(leaf, scatter_dimension, tiled, call), call)
    )


def all_to_all(
    x: PyTree,
    axis_name: AxisName,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: Groups = None,
    tiled: bool = False,
) -> PyTree:
    """Like `lax.all_to_all`."""
    call = _describe("all_to_all", axis_name, axis_index_groups)

    def twin(leaf: Any) -> Any:
        return lax.all_to_all(
            leaf, call.axes, split_axis, concat_axis, axis_index_groups=call.groups, tiled=tiled
        )

    def exchange(leaf: jax.Array, call: Call) -> jax.Array:
        return _join(_bind(_cut(leaf, split_axis, tiled, call), call), concat_axis, tiled)

    return _map(x, call, twin, exchange)


def permute(x: PyTree, axis_name: AxisName, perm: Sequence[tuple[int, int]]) -> PyTree:
    """Like `lax.ppermute`: `perm` has sources and targets, and a rank with no source gets zeros."""
    call = _describe("permute", axis_name)
    given = [(int(source), int(target)) for source, target in perm]

    def exchange(leaf: jax.Array, call: Call) -> jax.Array:
        size = call.num_ranks
        for ranks in zip(*given, strict=True):
            if len({rank % size for rank in ranks if -size <= rank < size}) != len(ranks):
                raise ValueError(
                    f"the sources of {given}, and its targets, must be distinct ranks below {size}"
                )
        pairs = tuple((source % size, target % size) for source, target in given)
        return _bind(leaf, replace(call, pairs=pairs))

    return _map(x, call, partial(lax.ppermute, axis_name=call.axes, perm=given), exchange)


def _describe(kind: str, axis_name: Any, groups: Groups = None, reduction: str = "sum") -> Call:
    constant("REDUCTION", reduction)
    axes = tuple(axis_name) if isinstance(axis_name, tuple | list) else (axis_name,)
    listed = None if groups is None else tuple(tuple(map(int, group)) for group in groups)
    return Call(kind, axes, listed, fold(reduction))


def _map(tree: PyTree, call: Call, twin: Callable[..., Any], own: Callable[..., Any]) -> PyTree:
    return jax.tree.map(lambda leaf: _run(leaf, call, twin, own), tree)


def _run(x: Any, call: Call, twin: Callable[..., Any], own: Callable[..., Any]) -> Any:
    """Gives `twin(x)`, by way of `own(x, call)` if Coterie can carry the call."""
    if not _spans_devices(call):
        return twin(x)
    x = jnp.asarray(x)
    given, (made,) = jax.typeof(x), jax.make_jaxpr(twin)(x).out_avals
    if any(each.mat.unreduced or each.mat.reduced for each in (given, made)):
        return twin(x)
    is_tracked = _with_lax.tracks_variance(call.axes)
    if is_tracked and (alike := tuple(a for a in call.axes if a not in given.mat.varying)):
        x = lax.pcast(x, alike, to="varying")
    if (given.dtype, given.weak_type) != (made.dtype, made.weak_type):
        x = x * 1.0 if made.weak_type else lax.convert_element_type(x, made.dtype)
    num_ranks = lax.axis_size(call.axes) if call.groups is None else len(call.groups[0])
    is_replicated = is_tracked and made.mat.varying.isdisjoint(call.axes)
    return own(x, replace(call, num_ranks=num_ranks, is_replicated=is_replicated))


def _spans_devices(call: Call) -> bool:
    """Whether the call is among equal groups of devices, in a shard_map over the whole mesh."""
    mesh = jax.sharding.get_abstract_mesh()
    axes = set(call.axes)
    if not axes or len(axes) != len(call.axes):
        return False
    if not axes <= set(mesh.manual_axes) == set(mesh.axis_names):
        return False
    return call.groups is None or (
        len(set(map(len, call.groups))) == 1
        and sorted(sum(call.groups, ())) == list(range(lax.axis_size(call.axes)))
    )


def _bind(x: jax.Array, call: Call) -> jax.Array:
    result: jax.Array = collective.bind(x, call=call)
    return result


def _cut(x: jax.Array, axis: int, tiled: bool, call: Call) -> jax.Array:
    """Puts each rank's block on a new leading axis."""
    axis %= x.ndim
    if tiled:
        blocks = (call.num_ranks, x.shape[axis] // call.num_ranks)
        x = x.reshape(*x.shape[:axis], *blocks, *x.shape[axis + 1 :])
    return jnp.moveaxis(x, axis, 0)


def _join(blocks: jax.Array, axis: int, tiled: bool) -> jax.Array:
    """The reverse of `_cut`: moves the leading axis of blocks to `axis`."""
    axis %= blocks.ndim - 1 if tiled else blocks.ndim
    x = jnp.moveaxis(blocks, 0, axis)
    return lax.collapse(x, axis, axis + 2) if tiled else x
