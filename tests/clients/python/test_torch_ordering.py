"""Asynchronous calls, transfers, streams and lifetimes in torch.distributed."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

import coterie.torch
from ranks import on_ranks, run_script
from torch_world import join


@on_ranks(2)
def test_async_calls_return_at_once_and_have_futures(rank, device):
    join(rank, device)
    dist.all_reduce(torch.ones(1, device=device))
    store = dist.FileStore(str(rank.folder / "signals"))
    tensor = torch.ones(2, 3, device=device).T
    if rank.index == 1:
        store.wait(["launched"])
    work = dist.all_reduce(tensor, async_op=True)
    if rank.index == 0:
        assert not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="did not finish"):
            work.wait(timedelta(milliseconds=20))
        store.set("launched", "")

    def again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0] + 1

    assert work.get_future().then(again).wait().tolist() == [[5, 5]] * 3
    assert work.wait(timedelta(seconds=60)) and work.is_completed() and work.is_success()
    assert work.result()[0] is tensor


@on_ranks(2)
def test_coalesced_calls_share_one_timeout(rank):
    join(rank)
    store = dist.FileStore(str(rank.folder / "signals"))
    tensors = torch.full((200, 1), rank.index)
    if rank.index == 0:
        with dist._coalescing_manager(device=tensors.device, async_ops=True) as coalesced:
            for tensor in tensors:
                dist.broadcast(tensor, 1, async_op=True)
        with pytest.raises(dist.DistBackendError, match=r"timeout of 0\.5 s"):
            coalesced.works[-1].wait(timedelta(milliseconds=500))
        store.set("gave up", "")
        coalesced.wait()
    else:
        # Each call alone ends well within the timeout.
        for tensor in tensors:
            time.sleep(0 if store.check(["gave up"]) else 0.05)
            dist.broadcast(tensor, 1)
    assert tensors.unique().tolist() == [1]


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@on_ranks(2)
def test_a_barriers_timeout_covers_its_wait_for_the_gpu(rank, device):
    join(rank, device)
    dist.all_reduce(torch.ones(1, device=device))
    dist.barrier()
    # Rank 0's stream is held by a call that rank 1 makes only when told to.
    store = dist.FileStore(str(rank.folder / "signals"))
    if rank.index == 0:
        dist.all_reduce(torch.ones(1, device=device))
    work = dist.barrier(async_op=True)
    if rank.index == 0:
        work.get_future().wait()
        assert work.is_success()
        with pytest.raises(dist.DistBackendError, match="did not finish"):
            work.wait(timedelta(milliseconds=20))
        store.set("gave up", "")
    else:
        store.wait(["gave up"])
        dist.all_reduce(torch.ones(1, device=device))
    assert work.wait()


@on_ranks(2)
def test_a_batch_exchanges_more_than_any_channel_holds(rank, device):
    join(rank, device)
    peer = 1 - rank.index
    sent, received = (torch.full((1 << 23,), rank.index, device=device) for _ in range(2))
    batch = [dist.P2POp(dist.isend, sent, peer), dist.P2POp(dist.irecv, received, peer)]
    dist.batch_isend_irecv(batch)[-1].get_future().wait()
    assert received.unique().tolist() == [peer]


@on_ranks(2)
def test_a_barrier_does_not_wait_for_a_receive(rank, device):
    join(rank, device)
    value = torch.full((1,), rank.index, device=device)
    # The first transfer forms the pair's clique.
    (dist.send if rank.index else dist.recv)(value, 1 - rank.index)
    later = value + 1
    pending = dist.irecv(value, 1) if rank.index == 0 else None
    dist.barrier()
    if pending:
        pending.wait()
        assert value.item() == 2
    else:
        dist.send(later, 0)


@on_ranks(2)
def test_copies_keep_the_order_of_the_calls(rank, device):
    join(rank, device)
    strided = torch.ones(2, 3, device=device).T
    for _ in range(3):
        dist.all_reduce(strided, async_op=True)
    dist.all_reduce(strided)
    dist.all_reduce(strided, async_op=True)
    dist.all_reduce(strided.T)
    dist.all_reduce(strided.T, async_op=True)
    dist.all_reduce(strided)
    assert strided.unique().tolist() == [256]


@on_ranks(2)
def test_lists_may_hold_the_calls_other_tensor(rank, device):
    join(rank, device)
    blocks = [torch.tensor([10.0 * peer + rank.index], device=device) for peer in range(2)]
    dist.reduce_scatter(blocks[0], blocks)
    dist.all_gather(blocks, blocks[0])
    assert [block.item() for block in blocks] == [1, 21]


@on_ranks(2)
def test_a_functional_collectives_result_is_a_tensor_like_any(rank, device):
    join(rank, device)
    result = functional.all_reduce(torch.ones(2, 3, device=device), "sum", dist.group.WORLD)
    dist.all_reduce(result)
    dist.all_reduce(result.T)
    assert result.tolist() == [[8] * 3] * 2


@on_ranks(2)
def test_a_callback_may_wait_for_a_later_future(rank):
    join(rank)
    store = dist.FileStore(str(rank.folder / "signals"))
    if rank.index == 1:
        store.wait(["chained"])
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    chained = first.then(lambda _: second.wait()[0].item())
    store.set("chained", "")
    assert chained.wait() == 2


@on_ranks(2)
def test_a_call_keeps_the_storage_that_its_tensor_gives_up(rank, device):
    join(rank, device)
    dist.all_reduce(torch.ones(1, device=device))
    store = dist.FileStore(str(rank.folder / "signals"))
    if rank.index == 1:
        store.wait(["replaced"])
    given, out = torch.full((1 << 20,), 3.0, device=device), torch.zeros(2 << 20, device=device)
    work = dist.all_gather_into_tensor(out, given, async_op=True)
    given.data = torch.zeros(1, device=device)
    reuse = [torch.full((1 << 20,), -1.0, device=device) for _ in range(3)]
    store.set("replaced", "")
    assert work.wait() and out.unique().tolist() == [3]
    assert [each.unique().item() for each in reuse] == [-1] * 3


@pytest.mark.quick_on_gpu(destroys=False)
@pytest.mark.parametrize("destroys", [True, False])
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_rank_finishes_its_calls_before_it_exits(device, destroys, tmp_path):
    script = """
        import sys, time, torch, torch.distributed as dist, coterie.torch
        rank, device, destroys, store = int(sys.argv[1]), *sys.argv[2:]
        dist.init_process_group("coterie", init_method=f"file://{store}", rank=rank, world_size=2)
        first, second = (torch.full((1 << 20,), 7.0 - rank, device=device) for _ in range(2))
        dist.all_reduce(first.clone())
        time.sleep(2 * rank)
        work = dist.broadcast(first, 0, async_op=True)
        if rank == 0:
            dist.isend(second, 1)
        else:
            dist.recv(second, 0)
            work.wait()
            print(first.unique().item(), second.unique().item())
        if destroys == "True":
            dist.destroy_process_group()
    """
    with ThreadPoolExecutor(2) as pool:
        outputs = pool.map(
            lambda rank: run_script(script, rank, device, destroys, tmp_path / "store"), range(2)
        )
    assert list(outputs) == ["", "7.0 7.0\n"]


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@on_ranks(2)
def test_calls_are_captured_in_a_graph(rank, device):
    join(rank, device)
    dist.all_reduce(tensor := torch.ones(1024, device=device))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
    for _ in range(2):
        graph.replay()
    assert tensor.unique().tolist() == [32]


@on_ranks(2)
def test_symmetric_tensors_take_the_fastest_path(rank, device):
    join(rank, device)
    tensor = coterie.torch.empty_symmetric((2048, 1024), dtype=torch.float32, device=device)
    view = tensor.fill_(rank.index + 1)[1:]
    del tensor
    dist.all_reduce(view)
    assert view.shape == (2047, 1024) and view.unique().tolist() == [3]
    runner = dist.group.WORLD._get_backend(view.device)._cliques.runner(view.device.index)
    assert coterie.Communicator(runner.clique).last_algorithm.endswith("/direct")


@on_ranks(2)
def test_an_async_call_follows_its_stream_and_keeps_its_tensors(rank, device):
    join(rank, device)
    outs = []
    with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
        for step in range(8):
            if device == "cuda":
                torch.cuda._sleep(20_000_000 * rank.index)
            out = torch.empty(2 << 16, device=device)
            source = torch.full((1 << 16,), float(step), device=device)
            work = dist.all_gather_into_tensor(out, source, async_op=True)
            outs.append(out)
            # The allocator would give these the memory of an input that was not kept.
            del source
            torch.full((1 << 16,), -1.0, device=device)
        work.wait()
        assert [out.unique().tolist() for out in outs] == [[step] for step in range(8)]
