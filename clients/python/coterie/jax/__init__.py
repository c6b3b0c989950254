"""Collectives for `jax.shard_map`, shaped like those of `jax.lax`. docs/jax.md is the manual."""

from coterie.jax import _launches, _loops
from coterie.jax._collectives import all_gather, all_reduce, all_to_all, permute, reduce_scatter
from coterie.jax._runtime import Error, check_health, initialize

__all__ = [
    "Error",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "check_health",
    "initialize",
    "permute",
    "reduce_scatter",
]

_launches.install()
_loops.install()
