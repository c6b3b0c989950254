"""Makes `vmap` right for a `while_loop` that has a collective in its condition.

Under `vmap` a loop runs until every item has finished, and JAX keeps the finished items unchanged.
It forgets to do so when the condition has an ordered effect. So such a loop is first rewritten
to make its test at the end of the body, which leaves the condition without effects.
"""

from typing import Any

import jax
from jax import lax
from jax._src.interpreters import batching
from jax.extend.core import jaxpr_as_fun, primitives

from coterie.jax._order import ORDER

_jax_rule = batching.fancy_primitive_batchers[primitives.while_p]


def _with_test_in_body(
    cond_nconsts: int, cond_jaxpr: Any, body_nconsts: int, body_jaxpr: Any
) -> Any:
    """The jaxpr of an equal loop, which makes the same calls in the same order."""

    def loop(*operands: Any) -> Any:
        cond_consts, rest = operands[:cond_nconsts], operands[cond_nconsts:]
        body_consts, start = rest[:body_nconsts], rest[body_nconsts:]

        def test(carry: Any) -> Any:
            return jaxpr_as_fun(cond_jaxpr)(*cond_consts, *carry)[0], list(carry)

        def step(state: Any) -> Any:
            return test(jaxpr_as_fun(body_jaxpr)(*body_consts, *state[1]))

        return lax.while_loop(lambda state: state[0], step, test(start))[1]

    return jax.make_jaxpr(loop)(*cond_jaxpr.in_avals[:cond_nconsts], *body_jaxpr.in_avals)


def _batch(axis_data: Any, operands: Any, dimensions: Any, **params: Any) -> Any:
    if ORDER not in params["cond_jaxpr"].effects:
        return _jax_rule(axis_data, operands, dimensions, **params)
    is_batched = [dimension is not None for dimension in dimensions]
    loop, is_out_batched = batching.batch_jaxpr(
        _with_test_in_body(**params), axis_data, is_batched, False
    )
    operands = [
        operand if dimension is None else batching.moveaxis(operand, dimension, 0)
        for operand, dimension in zip(operands, dimensions, strict=True)
    ]
    return jaxpr_as_fun(loop)(*operands), [0 if flag else None for flag in is_out_batched]


def install() -> None:
    """Loops without a collective in their condition keep JAX's own rule."""
    batching.fancy_primitive_batchers[primitives.while_p] = _batch
