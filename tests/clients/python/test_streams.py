"""Streams and events in the Python API."""

import gc
import queue
import sys
import threading
import weakref

import numpy as np
import pytest

import coterie


def test_a_stream_keeps_the_arrays_until_the_work_has_ended(client):
    clique = coterie.Clique(client, 2)
    early, late = (
        coterie.Communicator(clique, rank, stream=coterie.Stream(client)) for rank in range(2)
    )
    dropped, kept = np.ones(5), np.ones(5)
    watched = weakref.ref(dropped)
    early.all_reduce(dropped)
    del dropped
    with early.group() as event:
        early.barrier()
        with pytest.raises(coterie.Error, match="has not ended"):
            event.wait()
    gc.collect()
    assert watched() is not None
    with pytest.raises(coterie.Error, match="did not finish"):
        event.wait(timeout=0.01)

    late.all_reduce(kept).wait()
    late.barrier()
    event.wait()
    assert kept.tolist() == [2] * 5
    for _ in range(2):
        early.barrier()
        late.barrier().wait()
    assert watched() is None


@pytest.mark.parametrize("events", [True, False])
def test_a_wait_raises_an_earlier_failure_on_its_stream_once(client, events):
    stream, failing = coterie.Stream(client), coterie.Clique(client, 2)
    healthy = coterie.Communicator(coterie.Clique(client, 1), stream=stream)
    values = np.ones(4)
    watched = weakref.ref(values)
    coterie.Communicator(failing, 0, stream=stream, events=events).all_reduce(values)
    del values
    assert watched() is not None
    other = coterie.Communicator(failing, 1, stream=coterie.Stream(client))
    polled = other.all_reduce(np.ones(5))
    with pytest.raises(coterie.Error, match="disagree"):
        healthy.barrier().wait()
    healthy.barrier().wait()
    with pytest.raises(coterie.Error, match="disagree"):
        while not polled.is_ready():
            pass


def test_a_failure_that_its_own_event_has_raised_is_not_raised_again(client):
    stream, failing = coterie.Stream(client), coterie.Clique(client, 2)
    communicator = coterie.Communicator(failing, 0, stream=stream)
    first, _ = communicator.barrier(), communicator.barrier()
    coterie.Communicator(failing, 1, stream=coterie.Stream(client)).all_reduce(np.ones(1))
    with pytest.raises(coterie.Error, match="disagree"):
        first.wait()
    coterie.Communicator(coterie.Clique(client, 1), stream=stream).barrier().wait()


@pytest.mark.parametrize("wait", ["wait", "join"])
def test_a_stream_runs_functions_in_order_and_raises_their_exceptions(client, alone, wait):
    stream, seen = coterie.Stream(client), []
    source, out = np.zeros(1), np.zeros(1)
    stream.add_callback(lambda: source.fill(7))
    coterie.Communicator(alone.clique, stream=stream).all_reduce(source, out)
    before = stream.add_callback(lambda: seen.append(out[0]))
    failing, ignored = stream.add_callback(lambda: {}["key"]), stream.add_callback(lambda: 1 / 0)
    last = stream.add_callback(lambda: seen.append("after"))
    with pytest.raises(KeyError, match="key"):
        getattr(failing, wait)()
    getattr(before, wait)()
    # The program has not looked at this exception, so a later wait raises it, once.
    with pytest.raises(ZeroDivisionError):
        getattr(last, wait)()
    getattr(last, wait)()
    with pytest.raises(ZeroDivisionError):
        getattr(ignored, wait)()
    assert seen == [7, "after"]


def test_done_callbacks_run_on_another_thread_and_may_make_calls(client, alone, monkeypatch):
    heard, stream, gate = queue.SimpleQueue(), coterie.Stream(client), threading.Event()
    monkeypatch.setattr(sys, "unraisablehook", lambda event: heard.put(event.exc_type))

    def follow(event):
        alone.barrier()
        heard.put((event.is_ready(), threading.current_thread() is threading.main_thread()))

    event = stream.add_callback(gate.wait)
    event.add_done_callback(lambda _: 1 / 0)
    event.add_done_callback(follow)
    del event
    gate.set()
    assert [heard.get(timeout=60) for _ in range(2)] == [ZeroDivisionError, (True, False)]
    # A blocking call's event has nothing to wait for.
    alone.barrier().add_done_callback(follow)
    assert heard.get_nowait() == (True, True)
