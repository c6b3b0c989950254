"""Closing the Python API's handles."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import coterie


def test_closing_a_handle_lets_another_threads_call_finish(client):
    clique = coterie.Clique(client, 2)
    first, second = (coterie.Communicator(clique, rank) for rank in range(2))
    lifetime, values = weakref.ref(first.handle.lifetime), np.ones(1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.all_reduce, values)
        while clique.flight_record()["ranks"][0]["num_collectives"] == 0:
            pass
        first.close()
        is_kept = lifetime() is not None
        second.all_reduce(np.ones(1))
    assert (is_kept, lifetime(), values[0]) == (True, None, 2)


def test_a_closed_handle_says_so(alone):
    with alone:
        pass
    with pytest.raises(coterie.Error, match="the Communicator has been closed"):
        alone.barrier()
