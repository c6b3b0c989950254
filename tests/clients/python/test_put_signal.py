"""Puts and signals in the Python API."""

import numpy as np
import pytest

import coterie
from ranks import N, data, on_each


def test_puts_reach_the_next_rank_and_are_recorded(clique):
    def body(comm):
        after, before = (comm.rank + 1) % N, (comm.rank - 1) % N
        inbox = np.zeros(12, np.float32)
        memory = coterie.SymmetricMemory(comm, inbox)
        signals = coterie.Signals(comm, num_signals=2)
        with pytest.raises(coterie.Error, match="24 bytes at offset 28 lie outside"):
            comm.put(data(0, 6), after, memory, offset=28)
        with pytest.raises(coterie.Error, match="num_raises is 0"):
            comm.wait_signal(before, signals, num_raises=0)
        assert signals.num_signals == 2
        comm.put(data(comm.rank, 6), after, symmetric_memory=memory)
        comm.signal(after, signals, 1)
        comm.put(-data(comm.rank, 6), after, memory, offset=24, signals=signals, signal=1)
        comm.wait_signal(before, signals, 1, num_raises=2, out=inbox)
        assert inbox.tolist() == [*data(before, 6), *-data(before, 6)]

    on_each(clique, body)
    calls = clique.flight_record()["ranks"][0]["one_sided_calls"]
    for call in calls:
        del call["unix_time_ms"]
    put = {"op": "put", "peer": 1, "count": 6, "dtype": "f32"}
    assert calls == [
        {"sequence": 1, **put, "offset": 0},
        {"sequence": 2, "op": "signal", "peer": 1, "signal": 1},
        {"sequence": 3, **put, "offset": 24, "signal": 1},
        {"sequence": 4, "op": "wait_signal", "peer": N - 1, "signal": 1, "count": 2},
    ]
