"""Each operation of torch.distributed, beside Gloo's."""

import warnings

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

from ranks import on_ranks
from torch_world import join


class Side:
    """Makes one backend's tensors. Their values are small whole numbers, so any order is exact."""

    def __init__(
        self, rank, group, device, dtype=torch.float32, width=4, strided=False, is_async=False
    ):
        self.rank, self.size = rank.index, rank.size
        self.group, self.device, self.dtype = group, device, dtype
        self.width, self.strided, self.is_async = width, strided, is_async
        self.random = torch.Generator().manual_seed(rank.index)

    def make(self, rows=2):
        values = torch.randint(0, 4, (rows, self.width), generator=self.random).to(
            self.device, self.dtype
        )
        return values.T.contiguous().T if self.strided else values

    def each(self, rows=lambda peer: 2):
        return [self.make(rows(peer)) for peer in range(self.size)]

    def call(self, function, *arguments, **more):
        work = function(*arguments, **more, group=self.group, async_op=self.is_async)
        if self.is_async:
            work.wait()


def all_reduce(side):
    ops = [ReduceOp.SUM, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.PRODUCT]
    if side.dtype.is_complex:
        ops = ops[:1]
    elif not side.dtype.is_floating_point:
        ops += [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
    tensors = [side.make() for _ in ops]
    for tensor, op in zip(tensors, ops, strict=True):
        side.call(dist.all_reduce, tensor, op)
    return tensors


def reduce(side):
    side.call(dist.reduce, tensor := side.make(), 1)
    return [tensor] if side.rank == 1 else []


def broadcast(side):
    side.call(dist.broadcast, tensor := side.make(), 1)
    return [tensor]


def gather(side):
    outs = side.each() if side.rank == 1 else None
    side.call(dist.gather, side.make(), outs, 1)
    return outs or []


def scatter(side):
    side.call(dist.scatter, out := side.make(), side.each() if side.rank == 1 else None, 1)
    return [out]


def all_gather(side):
    side.call(dist.all_gather, outs := side.each(), side.make())
    side.call(dist.all_gather_into_tensor, out := side.make(2 * side.size), side.make())
    return [*outs, out]


def reduce_scatter(side):
    side.call(dist.reduce_scatter, first := side.make(), side.each())
    side.call(dist.reduce_scatter_tensor, second := side.make(), side.make(2 * side.size))
    return [first, second]


def all_to_all(side):
    side.call(dist.all_to_all_single, even := side.make(2 * side.size), side.make(2 * side.size))
    sent = [(side.rank + 2 * peer) % 3 for peer in range(side.size)]
    taken = [(peer + 2 * side.rank) % 3 for peer in range(side.size)]
    side.call(
        dist.all_to_all_single, uneven := side.make(sum(taken)), side.make(sum(sent)), taken, sent
    )
    return [even, uneven]


def coalesced(side):
    side.call(dist.all_reduce_coalesced, sums := [side.make(1), side.make(3)])
    gathered = [[side.make(1), side.make(3)] for _ in range(side.size)]
    side.call(dist.all_gather_coalesced, gathered, [side.make(1), side.make(3)])
    wholes, parts = [side.make(side.size * n) for n in (1, 3)], [side.make(n) for n in (1, 3)]
    with dist._coalescing_manager(side.group, async_ops=True) as manager:
        for whole, rows in zip(wholes, (1, 3), strict=True):
            dist.all_gather_into_tensor(whole, side.make(rows), side.group)
    manager.wait()
    with dist._coalescing_manager(side.group, async_ops=True) as manager:
        for part in parts:
            dist.reduce_scatter_tensor(part, side.make(side.size * len(part)), group=side.group)
    manager.wait()
    return [*sums, *(out for outs in gathered for out in outs), *wholes, *parts]


def transfers(side):
    after, before = (side.rank + 1) % side.size, (side.rank - 1) % side.size
    outs = [side.make() for _ in range(3)]
    if side.rank == 0:
        dist.send(outs[0], 1, side.group)
    elif side.rank == 1:
        assert dist.recv(outs[0], 0, side.group) == 0
    batch = [
        dist.P2POp(dist.isend, side.make(), after, side.group),
        dist.P2POp(dist.irecv, outs[1], before, side.group),
        dist.P2POp(dist.irecv, outs[2], after, side.group),
        dist.P2POp(dist.isend, side.make(), before, side.group),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    return outs


OPERATIONS = [
    all_reduce,
    reduce,
    broadcast,
    gather,
    scatter,
    all_gather,
    reduce_scatter,
    all_to_all,
    coalesced,
    transfers,
]


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"is_async": True, "width": 50_001},
        {"strided": True},
        {"strided": True, "is_async": True},
        {"dtype": torch.int64},
        {"dtype": torch.uint8, "strided": True, "is_async": True},
        {"dtype": torch.bfloat16},
        {"width": 0},
        {"width": 0, "is_async": True},
    ],
    ids=str,
)
@pytest.mark.quick_on_gpu(variant={"strided": True, "is_async": True})
@pytest.mark.quick_on_gpu(variant={})
@on_ranks(3)
def test_every_operation_gives_gloos_result(rank, device, variant):
    warnings.simplefilter("ignore", FutureWarning)
    join(rank, device)
    gloo = dist.new_group(backend="gloo")
    for operation in OPERATIONS:
        ours = operation(Side(rank, dist.group.WORLD, device, **variant))
        if variant.get("width") == 0:
            # Gloo fails on some empty tensors. The ranks must still be in step afterwards.
            ours, theirs = (all_reduce(Side(rank, *on)) for on in ((None, device), (gloo, "cpu")))
        else:
            # Gloo takes only contiguous tensors in some operations.
            theirs = operation(Side(rank, gloo, "cpu", **{**variant, "strided": False}))
        torch.testing.assert_close(
            [t.cpu() for t in ours], theirs, rtol=0, atol=0, msg=operation.__name__
        )
    dist.destroy_process_group()


@on_ranks(3)
def test_what_gloo_lacks(rank, device):
    join(rank, device)
    ranks, total = range(rank.size), sum(range(rank.size))

    def full(size, value, **more):
        return torch.full((size,), value, **{"dtype": torch.float32, "device": device, **more})

    dist.all_gather(outs := [full(peer, -1) for peer in ranks], full(rank.index, rank.index))
    assert [out.tolist() for out in outs] == [[peer] * peer for peer in ranks]
    dist.reduce_scatter(out := full(rank.index, -1), [full(peer, rank.index) for peer in ranks])
    assert out.tolist() == [total] * rank.index
    dist.all_to_all(
        outs := [full(peer, -1) for peer in ranks], [full(rank.index, peer) for peer in ranks]
    )
    assert [out.tolist() for out in outs] == [[rank.index] * peer for peer in ranks]
    both = full(rank.size, rank.index)
    dist.all_to_all_single(both, both)
    assert both.tolist() == list(ranks)
    dist.all_gather_into_tensor(both, both[rank.index : rank.index + 1].mul_(2))
    assert both.tolist() == [2 * peer for peer in ranks]

    dist.all_reduce(mean := full(1, rank.index), ReduceOp.AVG)
    dist.all_reduce(scaled := full(1, rank.index), dist._make_nccl_premul_sum(0.5))
    dist.all_reduce(conjugate := full(1, 1j, dtype=torch.complex64).conj().resolve_conj())
    dist.all_reduce(any_set := full(1, rank.index == 1, dtype=torch.bool))
    assert [mean.item(), scaled.item(), conjugate.item(), any_set.item()] == [
        total / rank.size,
        total / 2,
        -1j * rank.size,
        True,
    ]
    # These tensors' memory does not hold their value. torch's own wrapper would refuse the first.
    views = [full(1, 1j, dtype=torch.complex64).conj() for _ in range(2)]
    for view in (views[0], views[1].imag):
        dist.group.WORLD.allgather(
            [outs := [full(1, 0, dtype=view.dtype) for _ in ranks]], [view]
        ).wait()
        assert [out.item() for out in outs] == [view.item()] * rank.size
    for is_async in (False, True):
        negated = full(1, -rank.index * 1j, dtype=torch.complex64).conj().imag
        work = dist.all_reduce(negated, async_op=is_async)
        assert (not is_async or work.wait()) and negated.item() == total
    dist.broadcast((exotic := full(1, rank.index).to(torch.float8_e4m3fnuz)), 1)
    assert exotic.float().item() == 1
    dist.all_reduce(weight := torch.nn.Parameter(torch.ones(2, 3, device=device).T))
    assert weight.sum().item() == 6 * rank.size


@on_ranks(3)
def test_objects_groups_and_barriers(rank, device):
    join(rank, device, **({"device_id": torch.device("cuda", 0)} if device == "cuda" else {}))
    assert (dist.get_backend(), dist.group.WORLD.name()) == ("coterie", "coterie")
    texts = ["x" * 3 * peer for peer in range(rank.size)]
    dist.all_gather_object(gathered := [None] * rank.size, texts[rank.index])
    dist.broadcast_object_list(shared := [{"from": rank.index}], 1)
    dist.scatter_object_list(mine := [None], texts, 1)
    dist.gather_object(
        texts[rank.index], at_root := [None] * rank.size if rank.index == 0 else None
    )
    assert (gathered, shared, mine, at_root or texts) == (
        texts,
        [{"from": 1}],
        [texts[rank.index]],
        texts,
    )
    if rank.index == 0:
        dist.send_object_list([texts], 1)
    elif rank.index == 1:
        dist.recv_object_list(received := [None], 0)
        assert received == [texts]

    members = [0, rank.size - 1]
    group = dist.new_group(members, pg_options={"algorithm": "one_shot"})
    if rank.index in members:
        dist.broadcast(value := torch.tensor(rank.index, device=device), members[1], group)
        assert value.item() == members[1]
        dist.destroy_process_group(group)

    (rank.folder / f"before{rank.index}").touch()
    dist.barrier()
    assert len(list(rank.folder.glob("before*"))) == rank.size
    assert dist.barrier(async_op=True).wait()
