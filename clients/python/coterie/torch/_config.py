"""A process group's members and options, and how its cliques are formed."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

import coterie
from coterie._client import framework_job, gpu_backend
from coterie.torch._errors import Error, translate


def within_limits(timeout: timedelta) -> timedelta:
    return min(max(timeout, timedelta(milliseconds=1)), timedelta(hours=8760))


class _Store:
    """One of torch's stores.

    It has no `blocking_get`. While a TCPStore waits, it holds up every other call of the process on
    that connection, and it prints a warning each time that a wait times out.
    """

    # Every value of Coterie's is longer, since it ends with a checksum.
    _NO_VALUE = b"?"

    def __init__(self, store: dist.Store) -> None:
        self._store = self._root = store
        while isinstance(self._root, dist.PrefixStore):
            self._root = self._root.underlying_store

    def _store_of(self, key: str) -> dist.Store:
        """Each group has a prefix of its own, but some keys are for all groups to share."""
        return self._root if key.startswith("coterie/shared/") else self._store

    def put(self, key: str, value: bytes) -> None:
        # Unlike `set`, `compare_set` keeps an existing value. It is declared for str, but takes
        # bytes.
        self._store_of(key).compare_set(key, "", value)

    def try_get(self, key: str) -> bytes | None:
        # This takes one request. `check` and `get` would take three, and `get` would block if the
        # key were deleted in between. For a missing key it stores nothing, and returns what it
        # was told to expect.
        value = bytes(self._store_of(key).compare_set(key, self._NO_VALUE, self._NO_VALUE))
        return None if value == self._NO_VALUE else value

    def delete_key(self, key: str) -> None:
        self._store_of(key).delete_key(key)


class GroupConfig:
    """Holds a group's store, ranks and options, and forms cliques from them. Thread-safe."""

    def __init__(
        self,
        store: dist.Store,
        rank: int,
        global_ranks: Sequence[int],
        timeout: timedelta,
        options: Mapping[str, object],
    ) -> None:
        self.store = store
        self.rank = rank
        self.global_ranks = tuple(global_ranks)
        self._options: dict[str, Any] = {"timeout": within_limits(timeout), **options}
        self._lock = threading.Lock()
        self._clients: list[coterie.Client] = []
        self._cliques: weakref.WeakSet[coterie.Clique] = weakref.WeakSet()
        self._is_aborted = False
        self._cpu_client = self._make_client("cpu", backend="host")
        self.timeout = self._cpu_client.timeout

    @classmethod
    def from_torch(cls, given: Any, options: object) -> "GroupConfig":
        """Takes the arguments that torch gives to the creator of a backend."""
        # A program that was written for another backend may pass that backend's options.
        if options is None or isinstance(options, c10d.Backend.Options):
            options = {}
        if not isinstance(options, Mapping):
            raise TypeError(
                f"pg_options must be a dict of Coterie's options, not a {type(options).__name__}"
            )
        global_ranks = given.global_ranks_in_group or range(given.group_size)
        return cls(given.store, given.group_rank, global_ranks, given.timeout, options)

    def split(
        self, store: dist.Store, ranks: Sequence[int], timeout: timedelta | None
    ) -> "GroupConfig":
        """For a group of `ranks`, in that order. They must include this rank."""
        options = {name: value for name, value in self._options.items() if name != "timeout"}
        global_ranks = [self.global_ranks[rank] for rank in ranks]
        return GroupConfig(
            store, list(ranks).index(self.rank), global_ranks, timeout or self.timeout, options
        )

    def set_timeout(self, timeout: timedelta) -> None:
        with self._lock:
            self.timeout = self._options["timeout"] = within_limits(timeout)
            for clique in self._cliques:
                clique.timeout = self.timeout

    def form_clique(
        self, ordinal: int | None, pair: tuple[int, int] | None = None
    ) -> coterie.Clique:
        """Collective among all the ranks, or among a `pair`. No ordinal means the CPU."""
        members = pair or range(len(self.global_ranks))
        devices = [self.global_ranks[rank] for rank in members]
        key = coterie.CliqueKey(devices, communication_id=0 if pair is None else 1)
        try:
            client = self._cpu_client if ordinal is None else self._gpu_client
            clique = coterie.Clique(
                client, key, local_ranks=[members.index(self.rank)], device_ordinals=[ordinal or 0]
            )
        except coterie.Error as error:
            raise translate(error, devices) from None
        clique._tracker.translate = partial(translate, global_ranks=devices)
        with self._lock:
            clique.timeout = self.timeout
            self._cliques.add(clique)
        return clique

    @cached_property
    def _gpu_client(self) -> coterie.Client:
        return self._make_client("gpu", backend=gpu_backend(self._options))

    def _make_client(self, prefix: str, **options: Any) -> coterie.Client:
        with self._lock:
            if self._is_aborted:
                raise Error(coterie.Code.ABORTED, "the process group has been aborted")
            store = _Store(dist.PrefixStore(prefix, self.store))
            options = {**framework_job("torch"), **self._options, **options}
            self._clients.append(coterie.Client(store=store, **options))
            return self._clients[-1]

    def abort(self) -> None:
        with self._lock:
            self._is_aborted = True
            cliques, clients = list(self._cliques), list(self._clients)
        for clique in cliques:
            # The clique of a destroyed group may be closed.
            with suppress(coterie.Error):
                clique.abort()
        # Cancelling the clients also ends the cliques that are still forming.
        for client in clients:
            client.cancel()
