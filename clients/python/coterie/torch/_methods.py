"""The methods that torch calls on a backend, as every supported release shares them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd import profiler

import coterie
from coterie.torch import _barriers as barriers
from coterie.torch import _operations as operations
from coterie.torch import _sparse as sparse
from coterie.torch._cliques import GroupCliques
from coterie.torch._config import GroupConfig
from coterie.torch._errors import Error, refusal, unsupported
from coterie.torch._operations import Operation
from coterie.torch._profiler import profiled
from coterie.torch._reductions import reduction_of
from coterie.torch._tensors import Launch, Operands
from coterie.torch._work import BatchWork, JointWork, Work


@dataclass
class _Coalesced:
    """The calls since `start_coalescing`. Transfers on a GPU wait here, to run as one group."""

    works: list[Work] = field(default_factory=list)
    num_transfers: int = 0
    operands: Operands | None = None
    launches: list[Launch] = field(default_factory=list)
    batch: list[Work] = field(default_factory=list)
    """Gets the work of those transfers, once they have been launched."""


def _only(tensors: Any) -> Any:
    """torch wraps a call's tensor, or list of them, in a list with an entry for each device."""
    if type(tensors) is not list and isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise unsupported("a call takes one device's tensors; use a process for each device")
    return tensors[0]


def _root_of(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


class BackendMethods:
    """Sends CPU tensors through "host", and CUDA tensors through "cuda".

    A synchronous call returns None. Code that calls these methods directly may pass bare tensors in
    place of lists, and a bare ReduceOp or root in place of the options.
    """

    supports_splitting = True
    supports_coalescing = True

    def __init__(self, config: GroupConfig) -> None:
        self._config = config
        self._rank, self._size = config.rank, len(config.global_ranks)
        self._live_cliques: GroupCliques | None = GroupCliques(config)
        self._shortcuts = self._live_cliques.all_reduce_shortcuts
        self._cpu = self._live_cliques.cpu
        self._coalesced: _Coalesced | None = None
        self._connected_device: torch.device | None = None

    @property
    def _cliques(self) -> GroupCliques:
        if self._live_cliques is None:
            raise Error(coterie.Code.FAILED_PRECONDITION, "the process group has been destroyed")
        return self._live_cliques

    def allreduce(self, tensors: Any, opts: Any = None) -> Work | None:
        # A small call spends most of its time in Python. So the commonest call, of one ordinary
        # tensor, skips what `_run` does for the others.
        if self._coalesced is None:
            for shortcut in self._shortcuts:
                work: Work | None = shortcut(tensors, opts)
                if work is not NotImplemented:
                    return work
        tensor, op = _only(tensors), reduction_of(opts)
        if tensor.is_sparse:
            return profiled(
                "sparse_all_reduce", [tensor], sparse.all_reduce, self._cliques, tensor, op
            )
        return self._run("all_reduce", opts, [tensor], operations.all_reduce, tensor, op)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work | None:
        calls = [(tensor, reduction_of(opts)) for tensor in tensors]
        return self._run(
            "all_reduce", opts, tensors, operations.coalesced, operations.all_reduce, calls
        )

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work | None:
        tensor, op = _only(tensors), reduction_of(op if isinstance(opts, int) else opts)
        return self._run("reduce", opts, [tensor], operations.reduce, tensor, op, _root_of(opts))

    def broadcast(self, tensors: Any, opts: Any = None) -> Work | None:
        tensor, root = _only(tensors), _root_of(opts)
        return self._run(
            "broadcast", opts, [tensor], operations.broadcast, tensor, root, self._rank
        )

    def allgather(self, outs: Any, tensors: Any, opts: Any = None) -> Work | None:
        tensor = _only(tensors)
        outs = outs if tensor is tensors else _only(outs)
        return self._run(
            "all_gather", opts, [tensor], operations.all_gather_list, outs, tensor, self._rank
        )

    def allgather_coalesced(
        self, outs: Sequence[Sequence[Tensor]], tensors: Sequence[Tensor], opts: Any = None
    ) -> Work | None:
        """`outs` has a list for each rank."""
        if any(len(of_rank) != len(tensors) for of_rank in outs):
            raise refusal("each rank's list of outputs must be as long as the list of inputs")
        calls = [
            ([of_rank[i] for of_rank in outs], tensor, self._rank)
            for i, tensor in enumerate(tensors)
        ]
        return self._run(
            "all_gather", opts, tensors, operations.coalesced, operations.all_gather_list, calls
        )

    def all_gather_single(self, out: Tensor, tensor: Tensor, opts: Any = None) -> Work | None:
        return self._run(
            "all_gather", opts, [tensor], operations.all_gather, out, tensor, self._rank
        )

    def all_gather_single_coalesced(
        self, outs: Sequence[Tensor], tensors: Sequence[Tensor], opts: Any = None
    ) -> Work | None:
        calls = [(*pair, self._rank) for pair in _paired(outs, tensors)]
        return self._run(
            "all_gather",
            opts,
            tensors,
            operations.coalesced_with_outputs,
            operations.all_gather,
            calls,
        )

    def reduce_scatter(self, outs: Any, tensors: Any, opts: Any = None) -> Work | None:
        out = _only(outs)
        tensors = tensors if out is outs else _only(tensors)
        arguments = (out, tensors, reduction_of(opts), self._rank)
        return self._run(
            "reduce_scatter", opts, tensors or [out], operations.reduce_scatter_list, *arguments
        )

    def reduce_scatter_single(self, out: Tensor, tensor: Tensor, opts: Any = None) -> Work | None:
        arguments = (out, tensor, reduction_of(opts), self._rank)
        return self._run("reduce_scatter", opts, [tensor], operations.reduce_scatter, *arguments)

    def reduce_scatter_single_coalesced(
        self, outs: Sequence[Tensor], tensors: Sequence[Tensor], opts: Any = None
    ) -> Work | None:
        calls = [(*pair, reduction_of(opts), self._rank) for pair in _paired(outs, tensors)]
        return self._run(
            "reduce_scatter",
            opts,
            tensors,
            operations.coalesced_with_outputs,
            operations.reduce_scatter,
            calls,
        )

    def gather(self, outs: Any, tensors: Any, opts: Any = None) -> Work | None:
        tensor, root = _only(tensors), _root_of(opts)
        if root != self._rank:
            outs = None
        elif tensor is not tensors:
            outs = _only(outs)
        return self._run("gather", opts, [tensor], operations.gather, outs, tensor, root)

    def gather_single(self, out: Tensor, tensor: Tensor, opts: Any = None) -> Work | None:
        arguments = (out, tensor, _root_of(opts), self._rank, self._size)
        return self._run("gather", opts, [tensor], operations.gather_single, *arguments)

    def scatter(self, outs: Any, tensors: Any, opts: Any = None) -> Work | None:
        out, root = _only(outs), _root_of(opts)
        if root != self._rank:
            tensors = None
        elif out is not outs:
            tensors = _only(tensors)
        return self._run("scatter", opts, tensors or [out], operations.scatter, out, tensors, root)

    def alltoall(
        self, outs: Sequence[Tensor], tensors: Sequence[Tensor], opts: Any = None
    ) -> Work | None:
        if not tensors:
            raise refusal("all_to_all needs a tensor for each rank")
        return self._run("all_to_all", opts, tensors, operations.all_to_all_list, outs, tensors)

    def all_to_all_single(
        self,
        out: Tensor,
        tensor: Tensor,
        out_splits: Sequence[int],
        splits: Sequence[int],
        opts: Any = None,
    ) -> Work | None:
        arguments = (out, tensor, out_splits, splits, self._size)
        return self._run("all_to_all", opts, [tensor], operations.all_to_all, *arguments)

    def barrier(self, opts: Any = None) -> Work | None:
        make = barriers.start if getattr(opts, "asyncOp", True) else barriers.run
        ordinals, timeout = getattr(opts, "device_ids", None), getattr(opts, "timeout", None)
        return self._note(profiled("barrier", [], make, self._cliques, ordinals, timeout))

    def _monitored_barrier(self, timeout: timedelta | None) -> None:
        """Every barrier names all the ranks that are missing."""
        barriers.start(self._cliques, None, timeout).wait()

    def send(self, tensors: Any, peer: int, tag: int) -> Work:
        return self._transfer("send", _only(tensors), peer, tag)

    def recv(self, tensors: Any, peer: int, tag: int) -> Work:
        return self._transfer("recv", _only(tensors), peer, tag)

    def recv_anysource(self, tensors: Any, tag: int) -> Work:
        return self._transfer("recvAnySource", _only(tensors), None, tag)

    def start_coalescing(self) -> None:
        self._coalesced = _Coalesced()

    def drop_coalesced(self) -> None:
        self._coalesced = None

    def end_coalescing(self) -> Work:
        coalesced, self._coalesced = self._coalesced or _Coalesced(), None
        if (operands := coalesced.operands) is not None:
            launch = operations.grouped(coalesced.launches)
            coalesced.batch.append(self._cliques.runner(operands.ordinal).start(operands, launch))
        parts = coalesced.works
        kind = BatchWork if coalesced.num_transfers == len(parts) > 0 else JointWork
        return kind([result for part in parts for result in part.result()], parts)

    def set_timeout(self, timeout: timedelta) -> None:
        self._config.set_timeout(timeout)

    _set_default_timeout = set_timeout

    def eager_connect_single_device(self, device: torch.device) -> None:
        if device.type == "cuda":
            self._cliques.runner(device.index)
            self._connected_device = device

    def _connect_like(self, parent: "BackendMethods") -> None:
        """torch binds a split group to its parent's device, but does not connect it."""
        if parent._connected_device is not None:
            self.eager_connect_single_device(parent._connected_device)

    def perform_nocolor_split(self, device: torch.device) -> None:
        """A new group needs nothing from the ranks that it leaves out."""

    def abort(self) -> None:
        self._config.abort()

    def shutdown(self) -> None:
        cliques, self._live_cliques = self._live_cliques, None
        self._shortcuts, self._cpu = [], None
        if cliques is not None:
            cliques.close()

    def getBackendName(self) -> str:  # noqa: N802
        return "coterie"

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from zero."""

    def _get_sequence_number_for_group(self) -> int:
        """torch's debug mode compares this among the ranks."""
        own = self._config.global_ranks[self._rank]
        records = (
            runner.clique.flight_record() for runner in self._cliques.runners(with_pairs=False)
        )
        ranks = (rank for record in records for rank in record["ranks"] if rank["device"] == own)
        return sum(rank["num_collectives"] for rank in ranks)

    def _run(
        self, name: str, opts: Any, inputs: Sequence[Tensor], operation: Operation, *arguments: Any
    ) -> Work | None:
        """Makes the collective `operation(operands, *arguments)`, on the device of `inputs`."""
        if not inputs:
            return Work([])
        cliques = self._cliques
        operands = cliques.operands(inputs[0])
        launch = operation(operands, *arguments)
        runner = cliques.runner(operands.ordinal)
        make = runner.start if getattr(opts, "asyncOp", True) else runner.run
        if profiler._is_profiler_enabled:
            return self._note(profiled(name, inputs, make, operands, launch))
        work = make(operands, launch)
        return work if self._coalesced is None else self._note(work)

    def _transfer(self, name: str, tensor: Tensor, peer: int | None, tag: int) -> Work:
        if peer is not None and not 0 <= peer < self._size:
            raise refusal(f"the group has no rank {peer}")
        if profiler._is_profiler_enabled:
            work = profiled(name, [tensor], self._start_transfer, tensor, peer, tag, name == "send")
        else:
            work = self._start_transfer(tensor, peer, tag, name == "send")
        if self._coalesced is not None:
            self._coalesced.works.append(work)
            self._coalesced.num_transfers += 1
        return work

    def _start_transfer(self, tensor: Tensor, peer: int | None, tag: int, is_send: bool) -> Work:
        if self._cpu is not None and tensor.is_cpu:
            return self._cpu.transfer(tensor, peer, tag, is_send)
        cliques = self._cliques
        operands = cliques.operands(tensor)
        if peer is None:
            raise unsupported("as with NCCL, a receive on a GPU must name its source; pass src=")
        if (coalesced := self._coalesced) is not None:
            operands = coalesced.operands = coalesced.operands or operands
            coalesced.launches.append(operations.transfer(operands, tensor, peer, is_send))
            work: Work = JointWork([] if is_send else [tensor], coalesced.batch)
        elif peer == self._rank:
            raise unsupported("on a GPU, a rank sends to itself only in batch_isend_irecv")
        else:
            launch = operations.transfer(operands, tensor, int(peer > self._rank), is_send)
            work = cliques.runner(operands.ordinal, peer).start(operands, launch)
        work.source = None if is_send else peer
        return work

    def _note(self, work: Work | None) -> Work | None:
        if self._coalesced is not None and work is not None:
            self._coalesced.works.append(work)
        return work


def _paired(outs: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    if len(outs) != len(tensors):
        raise refusal(f"the call has {len(tensors)} inputs, but {len(outs)} outputs")
    return list(zip(outs, tensors, strict=True))


def methods_of(group: dist.ProcessGroup, device: torch.device) -> BackendMethods | None:
    """The backend that serves `device` in `group`, if that is Coterie."""
    if device.type not in (each.type for each in group._device_types):
        return None
    backend = group._get_backend(device)
    # TORCH_DISTRIBUTED_DEBUG wraps every backend.
    backend = getattr(backend, "wrapped_pg", backend)
    return backend if isinstance(backend, BackendMethods) else None
