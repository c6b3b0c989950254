"""Names the types of arrays, and lets the native class Array be used as a dataclass."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeAlias

from coterie._native import ELEMENT_SIZES as ELEMENT_SIZES
from coterie._native import Array as Array

ArrayLike: TypeAlias = Any
"""An Array, or what has the buffer protocol or `__dlpack__`. It must be C-contiguous."""

# NumPy's names, which PyTorch and JAX share.
NUMPY_NAMES = {
    "bool": "bool",
    **{f"int{bits}": f"s{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "float8_e4m3fn": "f8e4m3fn",
    "float8_e5m2": "f8e5m2",
    "float8_e4m3fnuz": "f8e4m3fnuz",
    "float8_e5m2fnuz": "f8e5m2fnuz",
    "float8_e8m0fnu": "f8e8m0fnu",
    "float4_e2m1fn_x2": "f4e2m1fnx2",
    "bfloat16": "bf16",
    "complex64": "c64",
    "complex128": "c128",
}


@dataclass
class _ArrayFields:
    """Lends Array what `==`, `repr`, `match`, `copy` and `dataclasses.replace` need."""

    address: int
    size: int
    dtype: str
    device_ordinal: int | None = None
    _: KW_ONLY
    owner: object = None
    is_writable: bool = True

    def __reduce__(self) -> tuple[object, ...]:
        make = partial(type(self), owner=self.owner, is_writable=self.is_writable)
        return make, (self.address, self.size, self.dtype, self.device_ordinal)


for _name in ("dataclass_fields", "eq", "hash", "match_args", "reduce", "repr"):
    setattr(Array, f"__{_name}__", getattr(_ArrayFields, f"__{_name}__"))
