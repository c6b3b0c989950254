"""Programs as data. docs/programs.md teaches them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from coterie import _native
from coterie._arrays import ArrayLike
from coterie._errors import refusal
from coterie._native import Handle, Resource, take
from coterie._plugin import c_string, constant, load

_T = TypeVar("_T")


@dataclass(frozen=True)
class Slice:
    """Bytes of one of a program's allocations."""

    allocation: int
    offset: int
    size: int
    _: KW_ONLY
    memory_space: str = "default"
    """Or "collective", if the whole allocation could be registered as symmetric memory."""


@dataclass(frozen=True)
class Operand:
    source: Slice | None
    """None for a receive."""
    destination: Slice | None
    """None for a send."""
    count: int
    """The elements of one rank's block."""
    dtype: str


@dataclass(frozen=True, kw_only=True)
class RmsNorm:
    """The rest of an "all_reduce_rms_norm", whose operand's destination is the new residual."""

    hidden_size: int
    eps: float
    weight: Slice
    normed: Slice
    residual: Slice | None = None
    weight_bias: float = 0.0
    output_scale: Slice | None = None
    """One f32. If it is given, `normed` gets f8e4m3fn."""


def _c_slice(part: Slice | None) -> tuple[int, int, int, int] | None:
    if part is None:
        return None
    return part.allocation, constant("MEMORY", part.memory_space), part.offset, part.size


def _c_norm(norm: RmsNorm | None) -> tuple[object, ...]:
    if norm is None:
        return ()
    slices = map(_c_slice, (norm.weight, norm.normed, norm.residual, norm.output_scale))
    return *slices, norm.hidden_size, float(norm.eps), float(norm.weight_bias)


class Program(Handle):
    """A checked sequence of thunks over numbered allocations, which never changes."""

    devices: tuple[int, ...]
    """The device assignment: each partition's global device id, replica by replica."""
    allocation_sizes: tuple[int, ...]
    num_thunks: int

    def __init__(self, saved: ArrayLike, *, devices: Sequence[int] | None = None) -> None:
        """Loads the bytes that `save` gave. `devices` replaces the saved assignment."""
        load()
        self._adopt(_native.load_program(take(saved, None, 0, is_written=False), devices))

    def _adopt(self, resource: Resource) -> "Program":
        super().__init__(resource)
        devices, allocation_sizes, num_thunks = _native.describe_program(self)
        self.devices = devices
        self.allocation_sizes = allocation_sizes
        self.num_thunks = num_thunks
        return self

    def save(self) -> bytes:
        return _native.save_program(self)


class ProgramBuilder(Handle):
    """Makes a Program. Thunks get the ids 0, 1, 2 and so on. A refused call changes nothing."""

    def __init__(
        self,
        allocation_sizes: Sequence[int],
        *,
        num_replicas: int = 1,
        num_partitions: int = 1,
        devices: Sequence[int] | None = None,
    ) -> None:
        if min(num_replicas, num_partitions) < 1:
            raise refusal("a program has at least one replica and one partition")
        if devices is not None and len(devices) != num_replicas * num_partitions:
            raise refusal("devices must have an entry for each partition of each replica")
        load()
        super().__init__(
            _native.create_builder(allocation_sizes, num_replicas, num_partitions, devices)
        )
        self._num_thunks = 0

    def add_grouping(
        self,
        replica_groups: Sequence[Sequence[int]] = (),
        *,
        channel_id: int | None = None,
        use_global_device_ids: bool | None = None,
    ) -> int:
        """Adds a division of the devices, as XLA's, and gives its number. No group means all."""
        ids = [member for group in replica_groups for member in group]
        sizes = [len(group) for group in replica_groups]
        return _native.add_grouping(self, ids, sizes, channel_id, use_global_device_ids)

    def add_collective(
        self,
        kind: str,
        grouping: int,
        operands: Sequence[Operand],
        *,
        reduction: str = "sum",
        root: int = 0,
        pairs: Sequence[tuple[int, int]] = (),
        is_asynchronous: bool = False,
        use_symmetric_buffer: bool = False,
        rms_norm: RmsNorm | None = None,
        annotation: str = "",
    ) -> int:
        """`kind` is such as "all_reduce", and `pairs` are sources and targets.

        An asynchronous collective gives the id for its `add_done`.
        """
        c_operands = [
            (
                _c_slice(operand.source),
                _c_slice(operand.destination),
                operand.count,
                constant("TYPE", operand.dtype),
            )
            for operand in operands
        ]
        return self._add(
            _native.add_collective,
            annotation,
            constant("THUNK", kind),
            grouping,
            c_operands,
            constant("REDUCTION", reduction),
            root,
            pairs,
            bool(is_asynchronous),
            bool(use_symmetric_buffer),
            _c_norm(rms_norm),
        )

    def add_done(self, async_id: int, *, annotation: str = "") -> None:
        """Makes later thunks wait for an asynchronous collective."""
        self._add(_native.add_done, annotation, async_id)

    def add_call(
        self,
        name: str,
        *,
        reads: Sequence[Slice] = (),
        writes: Sequence[Slice] = (),
        annotation: str = "",
    ) -> None:
        """Runs the executor's callback of this name, on `reads` and then `writes`."""
        uses = [(_c_slice(part), False) for part in reads] + [
            (_c_slice(part), True) for part in writes
        ]
        self._add(_native.add_call, annotation, c_string(name), uses)

    def build(self) -> Program:
        return Program.__new__(Program)._adopt(_native.build_program(self))

    def _add(self, add: Callable[..., _T], annotation: str, *arguments: object) -> _T:
        result = add(self, (self._num_thunks, c_string(annotation)), *arguments)
        self._num_thunks += 1
        return result
