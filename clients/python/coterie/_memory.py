"""Memory that every rank can reach, so that collectives skip staging."""

from functools import partial

from coterie import _native
from coterie._arrays import Array, ArrayLike
from coterie._client import Client
from coterie._communicator import Communicator
from coterie._errors import refusal
from coterie._interrupt import on_helper_thread
from coterie._native import Handle, take


class Allocation:
    """Bytes that other processes can map, with unspecified contents.

    View them with `numpy.frombuffer(allocation.host_view(), dtype)`, or on a GPU with
    `torch.as_tensor(allocation)` or `cupy.asarray(allocation)`. They last as long as any view.
    """

    def __init__(self, client: Client, nbytes: int, *, device_ordinal: int = 0) -> None:
        owner, address = _native.allocate(client, nbytes, device_ordinal)
        device = None if client.backend == "host" else device_ordinal
        self.array = Array(address, nbytes, "u8", device, owner=owner)

    def host_view(self) -> memoryview:
        if self.array.device_ordinal is not None:
            raise refusal("the allocation is on a GPU")
        return _native.view_of_bytes(self.array)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self.array.device_ordinal is None:
            raise AttributeError("the allocation is not on a GPU")
        return {
            "shape": (self.array.size,),
            "typestr": "|u1",
            "data": (self.array.address, False),
            "version": 3,
        }


class SymmetricMemory(Handle):
    """Registers memory of one size on every rank. Making one is collective.

    From then on, the communicator's calls may skip staging for arrays in it. All ranks must use
    it alike: the same registration at the same offset. Between processes, the memory must lie
    in an Allocation, or be cudaMalloc's.
    """

    def __init__(self, communicator: Communicator, memory: Allocation | ArrayLike) -> None:
        source = memory.array if isinstance(memory, Allocation) else memory
        clique = communicator.clique
        with clique._tracker:
            self._array = take(source, communicator.device_ordinal, 0, is_written=True)
            register = partial(_native.register_memory, communicator, self._array)
            super().__init__(on_helper_thread(register, clique.cancel))
        peer_addresses, multimem_address = _native.describe_registration(self)
        self.peer_addresses: tuple[int | None, ...] = peer_addresses
        """Each rank's memory as this rank reaches it, or None across machines."""
        self.multimem_address: int | None = multimem_address


class Signals(Handle):
    """Counters through which a rank tells another of its puts. Making them is collective.

    They are numbered from 0, and each counts separately for each sender and receiver.
    """

    def __init__(self, communicator: Communicator, num_signals: int = 1) -> None:
        clique = communicator.clique
        with clique._tracker:
            create = partial(_native.create_signals, communicator, num_signals)
            super().__init__(on_helper_thread(create, clique.cancel))
        self.num_signals: int = num_signals
