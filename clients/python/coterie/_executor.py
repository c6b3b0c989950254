"""Runs programs."""

from collections.abc import Callable, Mapping, Sequence

from coterie import _callbacks, _native
from coterie._arrays import Array, ArrayLike
from coterie._client import Client
from coterie._errors import Error
from coterie._instruction_hook import unshielded
from coterie._interrupt import on_helper_thread
from coterie._native import Event, Handle, Launcher, Stream, take
from coterie._plugin import c_string
from coterie._program import Program

Callback = Callable[[list[Array], int], object]


def _wrap(callback: Callback, device_ordinal: int | None) -> _callbacks.Callback:
    def run(buffers: list[tuple[int, int]], cuda_stream: int) -> None:
        arrays = [Array(address, size, "u8", device_ordinal) for address, size in buffers]
        unshielded(callback, arrays, cuda_stream)

    return _callbacks.Callback(run)


class Executor(Handle):
    """Runs a program for one of its devices. `local_devices` are all that this client runs.

    A callback takes the bytes of its thunk's slices, and the run's CUstream or 0.
    """

    def __init__(
        self,
        client: Client,
        program: Program,
        device: int,
        *,
        device_ordinal: int = 0,
        local_devices: Sequence[int] | None = None,
        callbacks: Mapping[str, Callback] | None = None,
        communication_id: int = 0,
    ) -> None:
        self._client = client
        self._device = device
        self._device_ordinal = None if client.backend == "host" else device_ordinal
        self._targets = {
            name: _wrap(callback, self._device_ordinal)
            for name, callback in (callbacks or {}).items()
        }
        entries = [(c_string(name), target.user_arg) for name, target in self._targets.items()]
        super().__init__(
            _native.create_executor(
                client, program, device, device_ordinal, local_devices, entries, communication_id
            )
        )
        self._last_arrays: list[Array] = []

    def run(
        self,
        buffers: Sequence[ArrayLike],
        *,
        run_id: int = 0,
        stream: Stream | int | None = None,
        events: bool = True,
    ) -> Event:
        """Collective among the program's devices, each on its own thread.

        There is an array for each allocation. `stream` and `events` are as for a Communicator,
        but Ctrl-C cancels the whole client.
        """
        tracker, cancel = self._client._tracker, self._client.cancel
        launcher = Launcher(stream, tracker, events)
        arrays = [
            take(buffer, self._device_ordinal, launcher.cuda_stream, is_written=True)
            for buffer in buffers
        ]

        def launch() -> Event:
            event = _native.run_executor(self, launcher, run_id, arrays, self._targets)
            # Other ranks may still map these arrays, until a later run is given different arrays.
            self._last_arrays = arrays
            return event

        tracker.note_run(self._device)
        with tracker:
            event = on_helper_thread(launch, cancel)
        if stream is None:
            try:
                event.wait()
            except BaseException as error:
                if not isinstance(error, Error):
                    cancel()
                raise
        return event
