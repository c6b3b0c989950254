"""Cliques: forming, splitting, regrouping and their health."""

import copy
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any

from coterie import _failures, _native
from coterie._client import Capability, Client, capabilities_of
from coterie._errors import Error, refusal
from coterie._failure_tracker import FailureTracker
from coterie._interrupt import on_helper_thread
from coterie._native import Handle, RankState, Resource


@dataclass(frozen=True)
class CliqueKey:
    """Names a clique. All its ranks give equal keys."""

    devices: Sequence[int]
    """The framework's own ids. A device's position is its rank."""
    _: KW_ONLY
    communication_id: int = 0
    """Tells apart cliques of the same devices."""
    incarnations: Sequence[int] = ()


class Clique(Handle):
    """An ordered set of ranks. Making one is collective, and Ctrl-C then cancels the client.

    `key` may be just the number of ranks. This object holds `local_ranks`, by default all.
    Each is on the GPU in `device_ordinals`, by default its rank modulo the number of GPUs.
    """

    client: Client
    key: CliqueKey
    num_ranks: int
    local_ranks: tuple[int, ...]
    id: str
    """The same on every rank, and new for each clique."""
    paths: dict[str, Capability]
    """The backends that were tried for this clique, with the reason for each that is not used."""

    def __init__(
        self,
        client: Client,
        key: CliqueKey | int,
        *,
        local_ranks: Sequence[int] | None = None,
        device_ordinals: Sequence[int] | None = None,
    ) -> None:
        num_ranks = len(key.devices) if isinstance(key, CliqueKey) else key
        if local_ranks is not None and len(local_ranks) == 0:
            raise refusal("local_ranks is empty")
        num_local_ranks = num_ranks if local_ranks is None else len(local_ranks)
        if device_ordinals is not None and len(device_ordinals) != num_local_ranks:
            raise refusal("device_ordinals must have an entry for each local rank")

        def create() -> None:
            self._adopt(client, _native.create_clique(client, key, local_ranks, device_ordinals))

        on_helper_thread(create, client.cancel)
        self._note_creator()

    @classmethod
    def for_job(
        cls, client: Client, *, communication_id: int = 0, device_ordinal: int | None = None
    ) -> "Clique":
        """Collective. A clique of all the processes of `mpirun` or `srun`, with a rank in each.

        The client needs no store. By default the processes of a machine take its GPUs in turn.
        """
        ordinals = None if device_ordinal is None else [device_ordinal]

        def create() -> Clique:
            resource = _native.create_clique_for_job(client, communication_id, ordinals)
            return cls.__new__(cls)._adopt(client, resource)

        return on_helper_thread(create, client.cancel)._note_creator()

    def _adopt(self, client: Client, resource: Resource) -> "Clique":
        super().__init__(resource)
        name, devices, communication_id, incarnations, ranks, paths = _native.describe_clique(self)
        self.client = client
        self.key = CliqueKey(devices, communication_id=communication_id, incarnations=incarnations)
        self.num_ranks = len(devices)
        self.local_ranks = ranks
        self._rank_states = {rank: RankState(devices[rank]) for rank in ranks}
        self.id = name
        self.paths = capabilities_of(paths)
        self._tracker: FailureTracker = FailureTracker.of_clique(
            self.id, self.key.devices, is_gpu=client._tracker.is_gpu
        )
        self._tracker.sources.add(self)
        client._clique_trackers.add(self._tracker)
        return self

    def _note_creator(self) -> "Clique":
        """Runs on the thread that asked for the clique, even if a helper thread created it."""
        self._tracker.note_call(None)
        _failures.note_new_clique()
        return self

    def _failure(self) -> Error | None:
        """Gives None for a closed clique too."""
        try:
            _native.check_health(self)
        except Error as error:
            return None if self._is_closed else copy.copy(error)
        return None

    def _child(self, resource: Resource) -> "Clique":
        return Clique.__new__(Clique)._adopt(self.client, resource)

    @property
    def timeout(self) -> timedelta:
        """The deadline of the local ranks' later calls. Setting it involves no other rank."""
        with self._tracker:
            return timedelta(milliseconds=_native.get_timeout_ms(self))

    @timeout.setter
    def timeout(self, timeout: timedelta) -> None:
        with self._tracker:
            if not isinstance(timeout, timedelta):
                raise refusal(f"the timeout must be a datetime.timedelta, not {timeout!r}")
            _native.set_timeout_ms(self, math.ceil(timeout / timedelta(milliseconds=1)))

    def split(self, keys: Sequence[CliqueKey]) -> list["Clique | None"]:
        """Collective. Gives a clique for each key that has a local device, and else None."""

        def split() -> list[Clique | None]:
            children = _native.split_clique(self, keys)
            return [None if child is None else self._child(child) for child in children]

        with self._tracker:
            return [
                child and child._note_creator() for child in on_helper_thread(split, self.cancel)
            ]

    def regroup(self, excluded_ranks: Iterable[int] = ()) -> "Clique":
        """Collective among the survivors. Poisons this clique, and gives a new clique of them."""

        def regroup() -> Clique:
            return self._child(_native.regroup_clique(self, excluded_ranks))

        try:
            with self._tracker:
                return on_helper_thread(regroup, self.client.cancel)._note_creator()
        finally:
            if (failure := self._failure()) is not None:
                self._tracker.mark_notified(failure)

    def check_health(self) -> None:
        """Raises the failure that has poisoned the clique, if one has."""
        with self._tracker:
            _native.check_health(self)

    def cancel(self) -> None:
        """Poisons the clique, which ends its waits on every rank. From any thread."""
        _native.cancel_clique(self)
        self._tracker.mark_notified()

    def abort(self) -> bool:
        """Like `cancel`, and gives the local work 50 ms to end. Returns whether it has."""
        is_idle = _native.abort_clique(self)
        self._tracker.mark_notified()
        return is_idle

    def flight_record(self) -> dict[str, Any]:
        """The last calls of the ranks on this machine, as docs/failures.md describes them."""
        return dict(json.loads(_native.flight_record(self)))
