"""Coterie in JAX: in place of XLA's collectives, or called by name. docs/jax.md is the manual."""

from coterie.jax import _launches, _loops
from coterie.jax._collectives import all_gather, all_reduce, all_to_all, permute, reduce_scatter
from coterie.jax._install import install, uninstall
from coterie.jax._runtime import Error, check_health, initialize, num_calls

__all__ = [
    "Error",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "check_health",
    "initialize",
    "install",
    "num_calls",
    "permute",
    "reduce_scatter",
    "uninstall",
]

_launches.install()
_loops.install()
