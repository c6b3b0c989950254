"""Sends and receives on the CPU, and ranks that leave while others still transfer."""

import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from coterie import Code
from ranks import on_ranks, run_script
from torch_world import failure_of, join


@on_ranks(2)
def test_tags_match_in_any_order(rank):
    join(rank)
    values = {tag: torch.zeros(3) for tag in (1, 2, 3, 4)}
    if rank.index == 0:
        for tag in (3, 4, 2):
            dist.send(values[tag] + tag, 1, tag=tag)
        dist.recv(values[1], 1)
        dist.send(values[1] + 1, 1, tag=1)
    else:
        first = dist.irecv(values[1], 0, tag=1)
        for tag in (2, 4, 3):
            dist.recv(values[tag], 0, tag=tag)
        dist.send(torch.zeros(3), 0)
        first.wait()
        assert [value.tolist() for value in values.values()] == [[tag] * 3 for tag in values]


@on_ranks(3)
def test_a_receive_from_any_source(rank):
    join(rank)
    if rank.index != 0:
        dist.send(torch.full((2, 2), rank.index), 0, tag=7)
        return
    first, second = (torch.zeros(2, 2, dtype=torch.int64).T for _ in range(2))
    sources = [dist.recv(first, tag=7)]
    work = dist.irecv(second, tag=7)
    while not work.is_completed():
        time.sleep(0.001)
    sources.append(work._source_rank())
    assert sorted(sources) == [1, 2]
    assert [first.unique().item(), second.unique().item()] == sources


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_a_batch_has_a_work_for_each_transfer_and_may_be_refused(rank, device):
    join(rank, device)
    peer, (sent, got) = 1 - rank.index, (torch.full((1,), x, device=device) for x in (1.0, 0.0))
    send = dist.P2POp(dist.isend, sent, peer)
    with pytest.raises(dist.DistBackendError, match="expanded"):
        dist.batch_isend_irecv([dist.P2POp(dist.irecv, got.expand(2), peer), send])
    dist.all_reduce(sent)
    receiving, sending = dist.batch_isend_irecv([dist.P2POp(dist.irecv, got, peer), send])
    assert sending.wait() and receiving.get_future().wait()[0].item() == 2


@on_ranks(2)
def test_a_thread_sends_while_another_is_in_a_collective(rank):
    join(rank)
    if rank.index == 0:
        threading.Timer(0.1, dist.send, [torch.ones(1), 1]).start()
    else:
        dist.recv(torch.zeros(1), 0)
    dist.all_reduce(total := torch.ones(1))
    assert total.item() == 2


@on_ranks(2)
def test_receives_that_are_posted_early_cost_no_time(rank):
    join(rank)
    if rank.index == 0:
        works = [dist.irecv(torch.zeros(1), 1, tag=tag) for tag in range(7)]
        used, start = time.process_time(), time.monotonic()
        time.sleep(1)
        assert time.process_time() - used < 0.05 * (time.monotonic() - start)
    dist.barrier()
    for tag in range(7):
        assert (
            works[tag].wait() if rank.index == 0 else dist.isend(torch.ones(1), 0, tag=tag).wait()
        )


@on_ranks(2, killed=[1])
def test_a_receive_that_is_only_polled_learns_of_a_death(rank):
    join(rank)
    rank.die_when_told(1)
    work = dist.irecv(torch.ones(1), 1)
    rank.tell_to_die()
    while not work.is_completed():
        time.sleep(0.01)
    assert not work.is_success() and work.exception().ranks_at_fault == (1,)


@on_ranks(2)
def test_a_receives_deadline_runs_only_while_it_is_awaited(rank):
    join(rank)
    hasty = dist.new_group()
    hasty.set_timeout(timedelta(milliseconds=300))
    if rank.index == 0:
        work = dist.irecv(value := torch.zeros(1), 1, hasty)
        dist.barrier()
        assert work.wait() and value.item() == 1
        error = failure_of(dist.recv, value, 1, hasty)
        assert (error.code, error.ranks_at_fault) == (Code.DEADLINE_EXCEEDED, (1,))
    else:
        time.sleep(0.5)
        dist.send(torch.ones(1), 0, hasty)
        dist.barrier()
    dist.barrier()


@on_ranks(2)
def test_a_handler_of_sigterm_runs_during_a_blocking_call(rank):
    join(rank)
    pids = [None, None]
    dist.all_gather_object(pids, os.getpid())
    for number, (call, answer) in enumerate([(dist.all_reduce,) * 2, (dist.recv, dist.send)]):
        handled, peer = rank.folder / f"handled{number}", [1 - rank.index] * number
        signal.signal(signal.SIGTERM, lambda *_, handled=handled: handled.touch())
        dist.barrier()
        if rank.index == 0:
            call(torch.ones(1), *peer)
            continue
        time.sleep(0.2)
        os.kill(pids[0], signal.SIGTERM)
        while not handled.exists():
            time.sleep(0.01)
        answer(torch.ones(1), *peer)


# Each case forks its ranks, which then exit as whole interpreters do. Rank 0 hosts the store.
# A wait that only the deadline would end fails the test.
EXITS = """
    import os, signal, socket, sys, time
    from datetime import timedelta
    from pathlib import Path
    import gc, torch, torch.distributed as dist, coterie.torch

    # Otherwise each rank would spend a second on torch's objects as it exits.
    gc.freeze()

    LARGE = 1 << 20

    def await_exit(rank):
        while not Path(f"{folder}/{rank}").exists():
            time.sleep(0.01)

    def pass_on(rank):
        x = torch.full((4,), float(rank))
        dist.send(x, 2) if rank == 1 else dist.recv(x, 1)
        assert x.tolist() == [1] * 4

    def store_host_has_left(rank):
        pair = dist.new_group([1, 2])
        dist.barrier()
        if rank == 0:
            return dist.destroy_process_group()
        await_exit(0)
        pass_on(rank)
        works = [start(torch.ones(1), 3 - rank, pair) for start in (dist.isend, dist.irecv)]
        assert all(work.wait() for work in works)

    def store_host_is_stopped(rank):
        pids = [None] * 3
        dist.all_gather_object(pids, os.getpid())
        if rank == 0:
            return os.kill(os.getpid(), signal.SIGSTOP)
        while ") T " not in Path(f"/proc/{pids[0]}/stat").read_text():
            time.sleep(0.01)
        pass_on(rank)
        if rank == 2:
            os.kill(pids[0], signal.SIGCONT)

    def each_stage_leaves_at_once(rank):
        dist.barrier()
        x = torch.zeros(4)
        if rank > 0:
            await_exit(rank - 1)
            dist.recv(x, rank - 1)
            assert x.tolist() == [rank] * 4
        if rank < 2:
            dist.send(x + 1, rank + 1)
        os._exit(0)

    def receive_from_a_rank_that_has_exited(rank):
        dist.barrier()
        if rank == 0:
            await_exit(1)
            try:
                dist.recv(torch.ones(4), 1)
            except coterie.torch.Error as error:
                assert error.ranks_at_fault == (1,)
            else:
                sys.exit("the receive succeeded")

    def fail_with_calls_in_flight(rank, destroys):
        dist.barrier()
        if rank != 1:
            return await_exit(1)
        try:
            dist.isend(torch.ones(LARGE), 0)
            for tensor in (torch.ones(4), *[torch.ones(2, 2).T] * destroys * 2):
                dist.all_reduce(tensor, async_op=True)
            sys.exit(3)
        finally:
            if destroys:
                dist.destroy_process_group()

    def leave_sends_that_nobody_receives(rank):
        dist.isend(torch.ones(LARGE), (rank + 1) % 3)
        dist.barrier()
        if rank == 0:
            dist.destroy_process_group()

    def succeed_with_calls_in_flight(rank, destroys):
        first, second = (torch.full((LARGE,), 7.0 - rank) for _ in range(2))
        dist.barrier()
        time.sleep(0.7 * (rank == 1))
        work = dist.broadcast(first, 0, async_op=True)
        if rank == 0:
            dist.isend(second, 1)
        elif rank == 1:
            dist.recv(second, 0)
            work.wait()
            assert first.unique().item() == second.unique().item() == 7
        if destroys:
            dist.destroy_process_group()

    for number, (case, *arguments) in enumerate(eval(sys.argv[2])):
        folder = Path(sys.argv[1]) / str(number)
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        ranks = {}
        for rank in range(3):
            if (pid := os.fork()) == 0:
                signal.alarm(60)
                dist.init_process_group("coterie", address, timedelta(hours=1), 3, rank)
                sys.exit(case(rank, *arguments))
            ranks[pid] = rank
        codes = [None] * 3
        for _ in ranks:
            pid, status = os.wait()
            codes[ranks[pid]] = os.waitstatus_to_exitcode(status)
            (folder / str(ranks[pid])).touch()
        print(codes, flush=True)
"""


@pytest.mark.parametrize(
    "cases",
    [
        {
            "store_host_has_left,": [0, 0, 0],
            "store_host_is_stopped,": [0, 0, 0],
            "each_stage_leaves_at_once,": [0, 0, 0],
            "receive_from_a_rank_that_has_exited,": [0, 0, 0],
        },
        {
            "fail_with_calls_in_flight, False": [0, 3, 0],
            "fail_with_calls_in_flight, True": [0, 3, 0],
            "leave_sends_that_nobody_receives,": [0, 0, 0],
            "succeed_with_calls_in_flight, False": [0, 0, 0],
            "succeed_with_calls_in_flight, True": [0, 0, 0],
        },
    ],
    ids=["bystanders", "calls_in_flight"],
)
def test_ranks_that_exit(cases, tmp_path):
    lines = run_script(EXITS, tmp_path, f"[{', '.join(f'({case})' for case in cases)}]")
    assert dict(zip(cases, lines.splitlines(), strict=True)) == {
        case: str(codes) for case, codes in cases.items()
    }
