"""Translates torch's ReduceOp."""

from typing import Any, NamedTuple

from torch import Tensor
from torch.distributed import ReduceOp

from coterie.torch._errors import unsupported


class Reduction(NamedTuple):
    name: str
    factor: Tensor | float | None = None
    """What each input is multiplied by first."""


_NAMES = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "average",
    ReduceOp.PRODUCT: "product",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "and",
    ReduceOp.BOR: "or",
    ReduceOp.BXOR: "xor",
}
# A ReduceOp's hash is its number, and is the quickest way to that.
REDUCTION_NAMES = {hash(op): name for op, name in _NAMES.items()}


def reduction_of(opts: Any) -> Reduction:
    """Code that calls a group's methods directly may pass a bare ReduceOp, or None."""
    op = ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
    if (name := REDUCTION_NAMES.get(hash(op))) is not None:
        return Reduction(name)
    if op == ReduceOp.PREMUL_SUM:
        return Reduction("sum", factor=op.__getstate__()[1])
    raise unsupported(f"Coterie does not know the reduction {op}; use ReduceOp.SUM")
