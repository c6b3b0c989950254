import inspect
import os
import signal
import threading
import time
from dataclasses import replace
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from coterie import Code
from ranks import on_ranks
from torch_world import failure_of, join, needs_backend


def all_reduce(device, size=4, group=None):
    dist.all_reduce(tensor := torch.ones(size, device=device), group=group)
    dist.barrier(group)
    return tensor[0].item()


@on_ranks(3, killed=[1])
def test_a_killed_rank_is_named_and_the_survivors_go_on(rank, device):
    join(rank, device)
    pair = dist.new_group([1, 2])
    assert all_reduce(device) == 3
    if rank.index == 1:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    error = failure_of(all_reduce, device)
    assert (error.code, error.ranks_at_fault) == (Code.UNAVAILABLE, (1,))
    assert "rank 1 has died" in str(error)
    assert failure_of(dist.recv, torch.ones(1), 1).ranks_at_fault == (1,)
    if rank.index == 2:
        error = failure_of(all_reduce, "cpu", 4, pair)
        assert error.ranks_at_fault == (1,) and "rank 0 here is the global rank 1" in str(error)
    assert all_reduce(device, group=dist.new_group([0, 2])) == 2


@on_ranks(3)
def test_a_mismatched_rank_is_named_and_a_new_group_works(rank, device):
    join(rank, device)
    error = failure_of(all_reduce, device, 5 if rank.index == 1 else 4)
    assert error.code == Code.FAILED_PRECONDITION and 1 in error.ranks_at_fault
    assert rank.size == 2 or error.ranks_at_fault == (1,)
    assert "count 5" in str(error)
    assert all_reduce(device, group=dist.new_group()) == rank.size

    dist.destroy_process_group()
    (rank.folder / "again").mkdir(exist_ok=True)
    join(replace(rank, folder=rank.folder / "again"), device)
    assert all_reduce(device) == rank.size


@on_ranks(2, killed=[1])
def test_a_failure_reaches_ddps_backward(rank):
    join(rank)
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    if rank.index == 1:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="rank 1 has died"):
        loss.backward()


@on_ranks(2)
def test_torchs_timeout_is_the_deadline(rank):
    join(rank)
    hasty = dist.new_group(timeout=timedelta(seconds=3))
    if rank.index == 0:
        error = failure_of(dist.barrier, hasty)
        assert (error.code, error.ranks_at_fault) == (Code.DEADLINE_EXCEEDED, (1,))
        assert "3s" in str(error)
    dist.barrier()


NEEDS_LATER_TORCH = pytest.mark.skipif(
    "timeout" not in inspect.signature(dist.barrier).parameters,
    reason="this torch keeps a barrier's timeout for Gloo",
)


@pytest.mark.parametrize(
    "form",
    ["wait", "options"]
    + [pytest.param(form, marks=NEEDS_LATER_TORCH) for form in ("blocking", "async", "monitored")],
)
@on_ranks(3)
def test_a_barriers_own_timeout_names_the_late_rank(rank, form):
    join(rank)
    group, store = dist.new_group([1, 2]), dist.FileStore(str(rank.folder / "signals"))
    limit = timedelta(milliseconds=500)
    options = dist.BarrierOptions()
    options.timeout = limit
    barrier = {
        "blocking": lambda: dist.barrier(group, timeout=limit),
        "async": lambda: dist.barrier(group, async_op=True, timeout=limit).wait(),
        "wait": lambda: dist.barrier(group, async_op=True).wait(limit),
        "monitored": lambda: dist.monitored_barrier(group, limit),
        "options": lambda: group.barrier(options).wait(),
    }[form]
    if rank.index == 1:
        error = failure_of(barrier)
        assert (error.code, error.ranks_at_fault) == (Code.DEADLINE_EXCEEDED, (2,))
        assert "timeout of 0.5 s; the global ranks [2] have not come" in str(error)
        store.set("gave up", "")
    elif rank.index == 2:
        store.wait(["gave up"])
        dist.barrier(group)
    if rank.index != 0:
        assert all_reduce("cpu", group=group) == 2


@on_ranks(2)
def test_a_barriers_own_timeout_may_outlast_its_groups(rank):
    join(rank)
    dist.group.WORLD.set_timeout(timedelta(milliseconds=100))
    options = dist.BarrierOptions()
    options.timeout = timedelta(hours=1)
    time.sleep(0.4 * rank.index)
    assert dist.group.WORLD.barrier(options).wait()


@needs_backend
@on_ranks(2)
def test_a_monitored_barrier_with_no_time_raises_at_once(rank):
    join(rank, seconds=3600)
    group = dist.new_group()
    if rank.index == 0:
        error = failure_of(dist.monitored_barrier, group, timedelta(0))
        assert error.code == Code.DEADLINE_EXCEEDED
    dist.barrier()


@on_ranks(2)
def test_abort_ends_a_wait(rank, device):
    join(rank, device)
    group = dist.new_group()
    all_reduce(device, group=group)
    if rank.index == 0:
        threading.Timer(0.3, group.abort).start()
        assert failure_of(all_reduce, device, 4, group).code == Code.ABORTED
    dist.barrier()
    dist.distributed_c10d._abort_process_group(group)
    dist.barrier()
    time.sleep(0.2)
    dist.distributed_c10d._abort_process_group()
    assert not dist.is_initialized()


@on_ranks(2)
def test_ctrl_c_ends_a_wait_and_tells_the_others(rank):
    join(rank)
    group = dist.new_group()
    # A first barrier may be slow to reach its wait, and the signal must find it there.
    dist.barrier(group)
    if rank.index == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            dist.barrier(group)
    dist.barrier()
    error = failure_of(dist.barrier, group)
    assert (error.code, error.ranks_at_fault) == (Code.CANCELLED, (0,))


@on_ranks(2)
def test_cpu_ranks_on_several_machines_are_told_to_install_ucx(rank):
    torch.cuda.is_available = lambda: False

    def start():
        join(rank, pg_options={"machine_name": rank.index, "ucx_library": "/no/libucp.so.0"})
        all_reduce("cpu")

    error = failure_of(start)
    assert error.code == Code.FAILED_PRECONDITION and "coterie[ucx]" in str(error)


@pytest.mark.quick_on_gpu()
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@on_ranks(2)
def test_ranks_on_several_machines_meet_on_their_gpus(rank, device):
    rank.let_nccl_share_the_gpu()
    join(rank, device, pg_options={"machine_name": rank.index, "ucx_library": "/no/libucp.so.0"})
    store = dist.FileStore(str(rank.folder / "signals"))
    assert all_reduce(device) == all_reduce("cpu") == 2
    dist.all_gather_object(texts := [None, None], "x" * rank.index)
    (dist.send_object_list if rank.index else dist.recv_object_list)(
        passed := [rank.index], 1 - rank.index
    )
    assert (texts, passed) == (["", "x"], [1])
    peer, got = 1 - rank.index, torch.zeros(1)
    batch = [dist.P2POp(dist.irecv, got, peer), dist.P2POp(dist.isend, got + peer, peer)]
    assert all(work.wait() for work in dist.batch_isend_irecv(batch)) and got.item() == rank.index
    if rank.index == 1:
        store.wait(["gave up"])
    work = dist.barrier(async_op=True)
    if rank.index == 0:
        assert failure_of(work.wait, timedelta(milliseconds=20)).code == Code.DEADLINE_EXCEEDED
        store.set("gave up", "")
    assert work.wait() and work.is_success()
