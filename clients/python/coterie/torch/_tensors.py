"""Turns the tensors of one call into arrays, through contiguous copies where it must."""

from bisect import bisect
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

import coterie
from coterie import Array
from coterie._arrays import NUMPY_NAMES
from coterie._native import TensorReader
from coterie.torch._errors import refusal, unsupported
from coterie.torch._reductions import Reduction

Step = Callable[[], object]
Launch = Callable[[coterie.Communicator], coterie.Event]

_TYPES = {getattr(torch, name): dtype for name, dtype in NUMPY_NAMES.items()}
# Maps torch's names to Coterie's for types that are only moved. Each release of torch has some.
_RARE_NAMES = {
    **{f"int{bits}": f"s{bits}" for bits in range(1, 8)},
    **{f"uint{bits}": f"u{bits}" for bits in range(1, 8)},
    **{name: name for name in ("bits1x8", "bits2x4", "bits4x2", "bits8", "bits16")},
    "complex32": "c32",
    "bcomplex32": "bc32",
    "float8_e5m3fnu": "f8e5m3fnu",
}
_MOVED_TYPES = _TYPES | {
    getattr(torch, name): dtype for name, dtype in _RARE_NAMES.items() if hasattr(torch, name)
}
_STRIDED = torch.strided

# Gives the array of an ordinary tensor, and None for any that needs a closer look. An array keeps
# the storage, since the program may give the tensor another while a call is in flight.
READER = TensorReader((Tensor, torch.nn.Parameter))
plain_array = READER.read


def _check_writable(tensor: Tensor) -> None:
    """Refuses early, since the copy back would fail after the call, when nobody may be waiting."""
    if tensor._is_zerotensor():
        raise refusal("a lazy zero tensor cannot be written; pass its clone()")
    if any(n > 1 and stride == 0 for n, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        raise refusal("an expanded tensor cannot be written; pass its contiguous()")


def _unwrap(tensor: Tensor) -> Tensor:
    if type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
        return tensor
    # The result of a functional collective wraps a plain tensor.
    if hasattr(tensor, "trigger_wait"):
        return tensor.trigger_wait()
    raise unsupported(f"a {type(tensor).__name__} has no memory of its own; pass its local tensor")


def overlaps(tensor: Tensor, arrays: Iterable[Array]) -> bool:
    start = tensor.data_ptr()
    end = start + tensor.nbytes
    return any(max(start, each.address) < min(end, each.address + each.nbytes) for each in arrays)


def take_steps(steps: list[Step]) -> None:
    if steps:
        # Only this mode may write to every kind of tensor.
        with torch.inference_mode():
            for step in steps:
                step()


class Operands:
    """The tensors of one call, and the steps, such as copies, to take before and after it."""

    __slots__ = ("_claimed", "after", "before", "device", "is_staged", "kept", "ordinal", "results")

    def __init__(self, device: torch.device, ordinal: int | None, is_staged: bool = False) -> None:
        """The tensors are on `device`, and the call runs on the GPU `ordinal`, or else the CPU.

        `is_staged` means that those differ, so that every tensor is copied.
        """
        self.device = device
        self.ordinal = ordinal
        self.is_staged = is_staged
        self.kept: list[object] = []
        """The storages that the call uses."""
        self.results: list[Tensor] = []
        self.before: list[Step] = []
        self.after: list[Step] = []
        self._claimed: dict[int, list[tuple[int, int]]] = {}

    def input(self, tensor: Tensor, *, must_copy: bool = False) -> Array:
        if not must_copy and (array := self._own_memory(tensor)) is not None:
            return array
        tensor = self._validate(tensor)
        if self._is_usable(tensor) and not must_copy:
            return self._array(tensor)
        source, copy = self._with_copy(tensor)
        self.before.append(lambda: copy.copy_(source))
        return self._array(copy)

    def output(self, tensor: Tensor, *, is_read: bool = False, must_copy: bool = False) -> Array:
        self.results.append(tensor)
        if not must_copy:
            array = self._own_memory(tensor)
            if array is None and self._is_usable(tensor := self._validate(tensor)):
                array = self._array(tensor)
            if array is not None and self._claim(array):
                return array
        tensor = self._validate(tensor)
        _check_writable(tensor)
        target, copy = self._with_copy(tensor)
        if is_read:
            self.before.append(lambda: copy.copy_(target))
        self.after.append(lambda: target.copy_(copy))
        return self._array(copy)

    def addend(self, tensor: Tensor, op: Reduction, both: Array | None = None) -> Array:
        """The input of a reduction. `both` is the tensor's array, if that is the output too."""
        if tensor.dtype not in _TYPES:
            raise unsupported(
                f"Coterie cannot reduce {tensor.dtype}; convert it to another type first"
            )
        if op.factor is None:
            return self.input(tensor) if both is None else both
        source, copy = self._with_copy(self._validate(tensor))
        if isinstance(op.factor, Tensor) and op.factor.device == self.device:
            self.kept.append(op.factor.untyped_storage())
        self.before.append(lambda: copy.copy_(source * op.factor))
        return self._array(copy)

    def _claim(self, output: Array) -> bool:
        """Notes an output, unless it overlaps an earlier output. Then it must be written later."""
        start, end = output.address, output.address + output.nbytes
        ranges = self._claimed.setdefault(id(output.owner), [])
        place = bisect(ranges, (start, end))
        neighbours = ranges[max(place - 1, 0) : place + 1]
        if any(max(start, first) < min(end, last) for first, last in neighbours):
            return False
        if start < end:
            ranges.insert(place, (start, end))
        return True

    def _own_memory(self, tensor: Tensor) -> Array | None:
        array = plain_array(tensor)
        if array is None or array.device_ordinal != self.ordinal or self.is_staged:
            return None
        self.kept.append(array.owner)
        return array

    def _is_usable(self, tensor: Tensor) -> bool:
        """Whether the call can use the tensor's memory: it must hold the elements, in order."""
        return tensor.is_contiguous() and not (
            tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor() or self.is_staged
        )

    def _array(self, tensor: Tensor) -> Array:
        storage = tensor.untyped_storage()
        self.kept.append(storage)
        address, size, dtype = tensor.data_ptr(), tensor.numel(), _MOVED_TYPES.get(tensor.dtype)
        if dtype is None:
            if tensor.is_quantized:
                raise unsupported("a quantized tensor's scale is not in its memory; dequantize it")
            # A type of a later torch moves as bits.
            dtype = f"u{8 * tensor.itemsize}"
        return Array(address, size, dtype, self.ordinal, owner=storage)

    def _with_copy(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        if not (self.is_staged or tensor._is_zerotensor()):
            self.kept.append(tensor.untyped_storage())
        device = torch.device("cuda", self.ordinal) if self.is_staged else self.device
        # Unlike `detach`, `data` hides the copy from autograd, as the plugin's own writes are.
        return tensor.data, torch.empty(tensor.shape, dtype=tensor.dtype, device=device)

    def _validate(self, tensor: Tensor) -> Tensor:
        if type(tensor) is not Tensor:
            tensor = _unwrap(tensor)
        if tensor.layout is not _STRIDED or tensor.is_nested:
            raise unsupported(
                "only all_reduce takes sparse tensors, in the COO layout, and no call takes nested "
                "tensors; use to_dense()"
            )
        if tensor.device != self.device:
            raise refusal(f"the tensors of a call are on both {self.device} and {tensor.device}")
        return tensor
