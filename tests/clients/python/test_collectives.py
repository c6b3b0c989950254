"""The Python API's calls and their failures, with ranks as threads."""

import gc
import pickle
import weakref
from datetime import timedelta

import numpy as np
import pytest

import coterie
from coterie import Code
from ranks import N, data, on_each


def test_every_operation_gives_numpys_result(clique):
    everyone = np.stack([data(rank) for rank in range(N)])

    def body(comm):
        rank, own = comm.rank, data(comm.rank)

        def result(size, call, **more):
            out = np.full(size, -1, np.float32)
            call(own, out, **more)
            return out.tolist()

        assert result(6, comm.all_reduce, reduction=" Max ") == everyone.max(0).tolist()
        assert result(6, comm.reduce, root=1) == (
            everyone.sum(0).tolist() if rank == 1 else [-1] * 6
        )
        assert result(6, comm.broadcast, root=2) == data(2).tolist()
        assert result(18, comm.all_gather) == everyone.ravel().tolist()
        assert result(2, comm.reduce_scatter) == everyone.sum(0).reshape(N, 2)[rank].tolist()
        assert result(6, comm.all_to_all) == everyone.reshape(N, N, 2)[:, rank].ravel().tolist()
        assert result(
            6,
            comm.permute,
            source=None if rank == 0 else rank - 1,
            targets=[rank + 1][: N - 1 - rank],
        ) == ([0] * 6 if rank == 0 else data(rank - 1).tolist())

        outs = [np.empty(peer, np.float32) for peer in range(N)]
        comm.all_gather_v(data(rank, rank), outs)
        assert [out.tolist() for out in outs] == [data(peer, peer).tolist() for peer in range(N)]
        comm.reduce_scatter_v([data(rank, peer) for peer in range(N)], outs[rank])
        assert outs[rank].tolist() == everyone.sum(0)[:rank].tolist()
        comm.all_to_all_v([own[:rank]] * N, outs)
        assert [out.tolist() for out in outs] == [data(peer, peer).tolist() for peer in range(N)]

        blocks = [np.empty_like(own) for _ in range(N)] if rank == 1 else None
        comm.gather(own, blocks, root=1)
        assert rank != 1 or np.array_equal(blocks, everyone)
        comm.scatter(blocks and blocks[::-1], scattered := np.empty_like(own), root=1)
        assert scattered.tolist() == data(N - 1 - rank).tolist()
        for reduction, expected in [("and", 0b1000), ("OR", 0b1111), ("xor", 0b1111)]:
            comm.all_reduce(bits := np.array([8 | 1 << rank, 8 | 1]), reduction=reduction)
            assert bits.tolist() == [expected, 8 | 1]

        received = np.empty_like(own)
        with comm.group():
            comm.send(own, (rank + 1) % N)
            comm.recv(received, (rank - 1) % N)
        assert received.tolist() == data((rank - 1) % N).tolist()
        comm.barrier()
        comm.all_reduce(own, reduction="average")
        assert own.tolist() == data(1).tolist()

    on_each(clique, body)


def test_a_failure_carries_its_code_and_ranks_and_can_be_pickled(clique):
    def body(comm):
        with pytest.raises(coterie.Error, match="FAILED_PRECONDITION: ranks disagree") as caught:
            comm.all_reduce(np.ones(3 if comm.rank == 2 else 2))
        error = pickle.loads(pickle.dumps(caught.value))
        return error.code, error.ranks_at_fault

    assert on_each(clique, body) == [(Code.FAILED_PRECONDITION, (2,))] * N
    assert clique.flight_record()["failure"]["ranks_at_fault"] == [2]
    with pytest.raises(coterie.Error, match="disagree"):
        clique.check_health()
    survivors = clique.regroup([2])
    assert survivors.key.devices == (0, 1)
    on_each(survivors, coterie.Communicator.barrier)


def test_a_cliques_timeout_can_be_changed(clique):
    assert clique.timeout == timedelta(seconds=60)
    for bad in (timedelta(0), timedelta.max, 5):
        with pytest.raises(coterie.Error, match=r"INVALID_ARGUMENT.*timeout"):
            clique.timeout = bad
    clique.timeout = timedelta(microseconds=1500)
    assert clique.timeout == timedelta(milliseconds=2)
    with pytest.raises(coterie.Error, match="DEADLINE_EXCEEDED"):
        coterie.Communicator(clique, 0).barrier()


def test_the_root_of_a_broadcast_waits_unless_it_may_run_ahead(monkeypatch):
    def broadcast_alone(**options):
        client = coterie.Client(backend="host", **options)
        clique = coterie.Clique(client, coterie.CliqueKey([0, 1]))
        clique.timeout = timedelta(milliseconds=2)
        coterie.Communicator(clique, 0).broadcast(np.ones(2), root=0)

    for options in ({}, {"run_ahead": " "}, {"run_ahead": None}):
        with pytest.raises(coterie.Error, match="DEADLINE_EXCEEDED"):
            broadcast_alone(**options)
    broadcast_alone(run_ahead=True)
    monkeypatch.setenv("COTERIE_RUN_AHEAD", "true")
    broadcast_alone()


def test_a_split_gives_working_cliques(clique):
    pair, single = clique.split([coterie.CliqueKey([2, 0]), coterie.CliqueKey([1])])
    assert (pair.key.devices, single.num_ranks) == ((2, 0), 1)
    on_each(pair, coterie.Communicator.barrier)


def test_a_group_takes_the_calls_of_all_the_ranks_objects(client):
    clique = coterie.Clique(client, 1)
    first, second = coterie.Communicator(clique), coterie.Communicator(clique)
    sent, received = np.ones(3), np.zeros(3)
    watched = weakref.ref(sent)
    with first.group() as event:
        assert second.all_reduce(sent, received) is event
        del sent
        gc.collect()
        assert watched() is not None
    assert received.tolist() == [1] * 3


def test_tagged_transfers_match_in_any_order_and_keep_their_arrays(clique):
    first, second, third = (coterie.Communicator(clique, rank) for rank in range(N))
    size = 1 << 16
    sent, outs = np.full(size, 7.0), np.zeros((3, size))
    watched = weakref.ref(sent)
    second.send_tagged(sent, 0, tag=-7)
    del sent
    assert watched() is not None
    third.send_tagged(np.full(size, 8.0), 0, tag=1 << 40)
    events = [
        first.recv_tagged(outs[0], tag=1 << 40),
        first.recv_tagged(outs[1], 1, tag=-7),
        first.recv_tagged(outs[2]),
    ]
    assert not events[2].is_ready()
    first.send_tagged(np.full(size, 9.0), 0).wait()
    for event in events:
        event.wait()
    assert [event.source for event in events] == [2, 1, 0]
    assert [set(out) for out in outs] == [{8}, {7}, {9}]


def test_a_mismatched_transfer_does_not_hide_its_cliques_later_failure(client):
    clique, stream = coterie.Clique(client, 2), coterie.Stream(client)
    communicator = coterie.Communicator(clique, 0, stream=stream)
    communicator.barrier()
    communicator.send_tagged(np.ones(1), 0)
    with pytest.raises(coterie.Error, match="FAILED_PRECONDITION"):
        communicator.recv_tagged(np.ones(2), 0).wait()
    coterie.Communicator(clique, 1, stream=coterie.Stream(client)).all_reduce(np.ones(1))
    with pytest.raises(coterie.Error, match="disagree"):
        stream.add_callback(list).wait()


def test_a_cliques_errors_all_go_through_its_translation(client):
    class TranslatedError(coterie.Error):
        pass

    clique = coterie.Clique(client, 2)
    clique._tracker.translate = lambda error: TranslatedError(*error.args)
    blocking = coterie.Communicator(clique, 0)
    pending = coterie.Communicator(clique, 0, stream=coterie.Stream(client)).barrier()

    def call_in_a_group():
        with blocking.group():
            blocking.barrier()

    for fail in (
        lambda: blocking.all_reduce(b"read-only"),
        lambda: blocking.all_reduce([]),
        lambda: blocking.broadcast(np.ones(1), root=5),
        lambda: pending.wait(0),
        lambda: (clique.cancel(), pending.wait()),
        pending.is_ready,
        blocking.barrier,
        call_in_a_group,
        clique.check_health,
        lambda: clique.split([]),
    ):
        with pytest.raises(TranslatedError):
            fail()


def test_an_exception_drops_a_group(alone):
    out = np.zeros(1)
    with pytest.raises(ZeroDivisionError), alone.group():
        alone.all_reduce(np.ones(1), out)
        raise ZeroDivisionError
    alone.barrier()
    assert out[0] == 0


def test_symmetric_memory_skips_staging(client, clique):
    def body(comm):
        allocation = coterie.Allocation(client, 1 << 20)
        values = np.frombuffer(allocation.host_view(), np.float32)
        with coterie.SymmetricMemory(comm, allocation) as memory:
            del allocation
            values[:] = comm.rank
            comm.all_reduce(values)
            assert memory.peer_addresses[comm.rank] == values.ctypes.data
        return comm.last_algorithm, set(values)

    assert on_each(clique, body) == [("host/direct", {3})] * N
