"""The Python API, with ranks as threads."""

import array
import copy
import dataclasses
import gc
import pickle
import queue
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import coterie
from coterie import Code

N = 3


@pytest.fixture
def client():
    return coterie.Client(backend="host", timeout="60s")


@pytest.fixture
def clique(client):
    return coterie.Clique(client, N)


@pytest.fixture
def alone(client):
    return coterie.Communicator(coterie.Clique(client, 1))


def on_each(clique, body):
    with ThreadPoolExecutor(clique.num_ranks) as pool:
        return list(
            pool.map(lambda rank: body(coterie.Communicator(clique, rank)), clique.local_ranks)
        )


def data(rank, size=2 * N):
    return np.arange(size, dtype=np.float32) + 10 * rank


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


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        (np.ones((2, 3), np.float16), "f16"),
        (np.ones(6, bool), "bool"),
        (np.ones(6, np.complex64), "c64"),
        (np.ones(7, np.int64)[1:], "s64"),
        (array.array("H", [1] * 6), "u16"),
        (bytearray(6), "u8"),
        (torch.ones(3, 1, 2, dtype=torch.bfloat16), "bf16"),
        (torch.ones(8, dtype=torch.int8)[2:], "s8"),
        (torch.ones(6).to(torch.float8_e5m2), "f8e5m2"),
        (torch.empty(6, dtype=torch.float8_e4m3fnuz), "f8e4m3fnuz"),
        (torch.empty(6, dtype=torch.float8_e5m2fnuz), "f8e5m2fnuz"),
        (torch.empty(6, dtype=torch.float8_e8m0fnu), "f8e8m0fnu"),
        (torch.empty(6, dtype=torch.float4_e2m1fn_x2), "f4e2m1fnx2"),
    ],
)
def test_an_array_is_taken_where_it_lies(source, dtype):
    address = (
        source.data_ptr() if isinstance(source, torch.Tensor) else np.asarray(source).ctypes.data
    )
    array = coterie.Array.of(source)
    assert (array.address, array.size, array.dtype, array.device_ordinal) == (
        address,
        6,
        dtype,
        None,
    )


def test_an_array_is_a_dataclass():
    array = coterie.Array(64, np.int64(4), " F32", owner="memory")
    part = dataclasses.replace(array, address=72, size=2)
    assert array.part(2, 2) == part == copy.copy(part) != array
    assert repr(part) == (
        "Array(address=72, size=2, dtype='f32', device_ordinal=None, owner='memory', "
        "is_writable=True)"
    )
    part.dtype, part.device_ordinal, part.owner = "s16", 1, None
    assert (part.nbytes, part.device_ordinal, part.owner) == (4, 1, None)
    assert coterie.Array.of(part) is part


class Plain:
    """It takes attributes and weak references."""


def test_cycles_through_native_objects_are_collected():
    holder = Plain()
    holder.array = coterie.Array(0, 0, "u8", owner=holder)
    client = coterie.Client(backend="host", on_failure=lambda _, holder=holder: None)
    holder.communicator = coterie.Communicator(coterie.Clique(client, 1))
    holder.stream = coterie.Stream(client)
    holder.event = holder.stream.call(lambda holder=holder: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        holder.event.wait()
    watched = weakref.ref(holder)
    del holder, client
    gc.collect()
    assert watched() is None


def test_a_call_leaves_no_reference_behind(client, alone):
    queued = coterie.Communicator(alone.clique, stream=coterie.Stream(client))
    for source in (np.ones(2), torch.ones(2), coterie.Array.of(np.ones(2))):
        before = sys.getrefcount(source)
        alone.all_reduce(source)
        queued.all_gather_v(source, [source]).wait()
        queued.all_reduce(source).wait()
        with pytest.raises(coterie.Error):
            queued.all_reduce(source, reduction="mode")
        assert sys.getrefcount(source) == before


def test_arrays_of_different_libraries_mix(alone):
    out = torch.zeros(4, dtype=torch.bfloat16)
    with jax.default_device(jax.devices("cpu")[0]):
        alone.all_reduce(jnp.arange(4, dtype=jnp.bfloat16), out)
    assert out.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.all_reduce([1.0]), "a list is no array"),
        (lambda c: c.all_reduce(np.ones((2, 2)).T), "not C-contiguous"),
        (lambda c: c.all_reduce(torch.ones(4)[::2]), "not C-contiguous"),
        (lambda c: c.all_reduce(torch.ones(4, requires_grad=True)), "DLPack"),
        (lambda c: c.all_reduce(b"ab"), "read-only"),
        (lambda c: c.all_reduce(np.ones(2, ">f4")), "no type"),
        (lambda c: c.all_reduce(np.ones(2, np.longdouble)), "no type"),
        (lambda c: c.all_reduce(np.ones(2), np.ones(3)), "out has 3 elements, but must have 2"),
        (lambda c: c.all_reduce(np.ones(2), np.ones(2, np.int64)), "f64 and s64"),
        (lambda c: c.all_reduce(np.ones(2), reduction="mode"), "there are sum, product"),
        (
            lambda c: c.all_reduce(coterie.Array(8, 1, "f32", 0)),
            "on GPU 0, but the rank is on the CPU",
        ),
        (lambda c: c.all_reduce(coterie.Array(8, -1, "f32")), "-1 elements"),
        (lambda c: c.all_reduce(coterie.Array(8, 1, "f31")), "'f31' is no type"),
        (lambda c: coterie.Array(8, 4, "f32").part(3, 2), "2 elements from 3 on are not among 4"),
        (lambda c: c.gather(np.ones(2), None, root=0), "the root must give outs"),
        (lambda c: c.scatter([np.ones(3)], np.ones(2), root=0), "has 3 elements, but must have 2"),
        (lambda c: c.irecv(np.ones(2), -1), "pass None"),
        (lambda c: c.irecv(b"ab"), "read-only"),
        (lambda c: c.barrier().source, "not of an irecv"),
        (lambda c: c.all_reduce(None), "a NoneType is no array"),
        (lambda c: c.broadcast(np.ones(2), root=1), "root is 1"),
        (lambda c: c.broadcast(np.ones(2), root=1 << 32), "out of range"),
        (lambda c: c.all_gather_v(np.ones(2), []), "a list has 0 arrays"),
        (lambda c: coterie.Communicator(c.clique, stream=5), "coterie.Stream"),
        (lambda c: coterie.Client(time_limit=1), "time_limit"),
        (lambda c: coterie.Client(machine_name="a\0b"), "NUL"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(alone, call, message):
    with pytest.raises(coterie.Error, match=message) as caught:
        call(alone)
    assert caught.value.code == Code.INVALID_ARGUMENT
    alone.barrier()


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
    stream.call(lambda: source.fill(7))
    coterie.Communicator(alone.clique, stream=stream).all_reduce(source, out)
    before = stream.call(lambda: seen.append(out[0]))
    failing, ignored = stream.call(lambda: {}["key"]), stream.call(lambda: 1 / 0)
    last = stream.call(lambda: seen.append("after"))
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

    event = stream.call(gate.wait)
    event.add_done_callback(lambda _: 1 / 0)
    event.add_done_callback(follow)
    del event
    gate.set()
    assert [heard.get(timeout=60) for _ in range(2)] == [ZeroDivisionError, (True, False)]
    # A blocking call's event has nothing to wait for.
    alone.barrier().add_done_callback(follow)
    assert heard.get_nowait() == (True, True)


def test_tagged_transfers_match_in_any_order_and_keep_their_arrays(clique):
    first, second, third = (coterie.Communicator(clique, rank) for rank in range(N))
    size = 1 << 16
    sent, outs = np.full(size, 7.0), np.zeros((3, size))
    watched = weakref.ref(sent)
    second.isend(sent, 0, tag=-7)
    del sent
    assert watched() is not None
    third.isend(np.full(size, 8.0), 0, tag=1 << 40)
    events = [
        first.irecv(outs[0], tag=1 << 40),
        first.irecv(outs[1], 1, tag=-7),
        first.irecv(outs[2]),
    ]
    assert not events[2].is_ready()
    first.isend(np.full(size, 9.0), 0).wait()
    for event in events:
        event.wait()
    assert [event.source for event in events] == [2, 1, 0]
    assert [set(out) for out in outs] == [{8}, {7}, {9}]


def test_a_mismatched_transfer_does_not_hide_its_cliques_later_failure(client):
    clique, stream = coterie.Clique(client, 2), coterie.Stream(client)
    communicator = coterie.Communicator(clique, 0, stream=stream)
    communicator.barrier()
    communicator.isend(np.ones(1), 0)
    with pytest.raises(coterie.Error, match="FAILED_PRECONDITION"):
        communicator.irecv(np.ones(2), 0).wait()
    coterie.Communicator(clique, 1, stream=coterie.Stream(client)).all_reduce(np.ones(1))
    with pytest.raises(coterie.Error, match="disagree"):
        stream.call(list).wait()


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


def test_an_exception_drops_a_group(alone):
    out = np.zeros(1)
    with pytest.raises(ZeroDivisionError), alone.group():
        alone.all_reduce(np.ones(1), out)
        raise ZeroDivisionError
    alone.barrier()
    assert out[0] == 0


def test_a_closed_handle_says_so(alone):
    with alone:
        pass
    with pytest.raises(coterie.Error, match="the Communicator has been closed"):
        alone.barrier()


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


def test_a_program_is_built_saved_loaded_and_run(client):
    whole = coterie.Slice(0, 0, 16)
    builder = coterie.ProgramBuilder([16], num_replicas=2)
    operands = [coterie.Operand(whole, whole, 4, "f32")]
    builder.add_done(
        builder.add_collective("all_reduce", builder.add_grouping(), operands, is_asynchronous=True)
    )
    builder.add_call("look", reads=[whole], annotation="a look")
    program = coterie.Program(builder.build().save(), devices=[7, 9])
    assert (program.devices, program.allocation_sizes, program.num_thunks) == ((7, 9), (16,), 3)
    with pytest.raises(coterie.Error) as caught:
        coterie.Program(program.save()[:-3])
    assert caught.value.code == Code.INVALID_ARGUMENT

    def run(device):
        values, seen = torch.full((4,), float(device)), []

        def look(arrays, cuda_stream):
            seen.append((arrays[0].address, arrays[0].size, values.tolist()))
            if len(seen) == 2:
                raise ValueError("seen enough")

        executor = coterie.Executor(
            client, program, device, local_devices=[7, 9], callbacks={"look": look}
        )
        executor.run([values])
        assert seen == [(values.data_ptr(), 16, [16] * 4)]
        with pytest.raises(coterie.Error, match="ValueError: seen enough"):
            executor.run([values], run_id=1, stream=coterie.Stream(client)).wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [7, 9]))
