"""A rank's end of a clique. Its calls are in native/communicator.cc."""

from coterie import _native
from coterie._clique import Clique
from coterie._errors import refusal
from coterie._native import Launcher, Stream


class Communicator(_native.Communicator):
    """One local rank's end of a clique. It takes one call at a time.

    Without a `stream`, a call returns when its work has finished, and Ctrl-C cancels the clique.
    With a Stream or a CUstream, it returns when the work is enqueued, and its Event keeps the
    arrays. On a GPU, `events=False` leaves that to the caller, which a graph's capture needs.

    Shapes do not matter, only sizes. Where `out` is optional, a call without it works in place.
    """

    def __init__(
        self,
        clique: Clique,
        rank: int | None = None,
        *,
        stream: Stream | int | None = None,
        events: bool = True,
    ) -> None:
        """`rank` may be left out if the clique has only one local rank."""
        if rank is None and len(clique.local_ranks) > 1:
            raise refusal(f"name a rank: the clique's local ranks are {clique.local_ranks}")
        rank = clique.local_ranks[0] if rank is None else rank
        resource = _native.get_communicator(clique, rank)
        launcher = Launcher(stream, clique._tracker, events)
        super().__init__(resource, clique._rank_states[rank], launcher)
        self.clique = clique

    def _cancel(self) -> None:
        """Follows a blocking call that a signal handler's exception has ended."""
        if not self.clique._is_closed:
            self.clique.cancel()
