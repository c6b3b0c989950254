"""Asks another library for an array's DLPack capsule, which native/array.cc then reads."""

import sys
from typing import Any

from coterie._errors import refusal

_HOST_DEVICES = (1, 3)  # Plain and pinned.
_CUDA_DEVICES = (2, 13)  # Plain and managed.
_LEGACY_STREAM = 1
# These libraries' arrays never change, though their DLPack capsules do not say so.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")


def _check_torch_tensor(tensor: Any, torch: Any) -> None:
    """torch exports a lazy tensor's memory without the operations that are still pending."""
    if tensor.is_neg() or tensor.is_conj():
        raise refusal(
            "the tensor is a lazily negated or conjugated view, whose memory has other values; "
            "pass its resolve_conj().resolve_neg()"
        )
    if tensor._is_zerotensor():
        raise refusal("the tensor is a lazy zero, which has no memory; pass its clone()")
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or not torch._C._has_storage(tensor) or torch._is_functional_tensor(tensor):
        raise refusal(
            f"this {type(tensor).__name__} has no memory of its own; pass a plain, dense tensor"
        )


def _capsule_of(source: Any, **order: int) -> object:
    try:
        return source.__dlpack__(**order, max_version=(1, 0), copy=False)
    except TypeError:
        return source.__dlpack__(**order)


def export(
    source: Any, cuda_stream: int, buffer_error: Exception | None
) -> tuple[object, bool, bool]:
    """Gives the capsule, whether it is on a GPU, and whether its library lets it be written.

    `buffer_error` says why the buffer protocol has failed, if `source` has that.
    """
    if not hasattr(source, "__dlpack__"):
        reason = "" if buffer_error is None else f" ({buffer_error})"
        raise refusal(
            f"a {type(source).__name__} is no array: it has neither DLPack nor the "
            f"buffer protocol{reason}"
        )
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.Tensor):
        _check_torch_tensor(source, torch)
    try:
        device = source.__dlpack_device__()[0]
        if device not in _HOST_DEVICES + _CUDA_DEVICES:
            raise refusal(f"the array is on a device of type {device}, neither the CPU nor CUDA")
        is_on_gpu = device in _CUDA_DEVICES
        order = {"stream": cuda_stream or _LEGACY_STREAM} if is_on_gpu else {}
        capsule = _capsule_of(source, **order)
    except BufferError as error:
        raise refusal(f"the array cannot be shared through DLPack: {error}") from None
    library = type(source).__module__.partition(".")[0]
    return capsule, is_on_gpu, library not in _IMMUTABLE_LIBRARIES
