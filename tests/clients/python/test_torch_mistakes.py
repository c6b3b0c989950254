"""Calls that ranks disagree about, and the line between a mistake and a valid call."""

import warnings
from contextlib import suppress

import pytest
import torch
import torch.distributed as dist
from torch import ones, zeros
from torch.distributed import ReduceOp

import coterie.torch
from coterie import Code
from coterie.torch._tensors import Operands
from ranks import on_ranks
from torch_world import HAS_BACKEND, failure_of, join


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_a_mismatch_shows_the_calls_that_the_users_made(rank, device):
    join(rank, device)
    is_first = rank.index == 0

    def make(dtype=torch.float32):
        return ones(2, device=device).to(dtype)

    def gather_or_scatter(group):
        if is_first:
            dist.gather(make(), [make(), make()], 0, group)
        else:
            dist.scatter(make(), [make(), make()], 1, group)

    def bitwise(group):
        dist.all_reduce(make(torch.int64), ReduceOp.BAND if is_first else ReduceOp.BOR, group)

    def roots(group):
        dist.reduce(make(torch.int32), rank.index, ReduceOp.BXOR, group)

    def moved_types(group):
        dtype = torch.float8_e4m3fnuz if is_first else torch.float8_e5m2fnuz
        dist.all_to_all_single(make(dtype), make(dtype), group=group)

    def sparse_sizes(group):
        dist.all_reduce(ones(2 + rank.index, device=device).to_sparse(), group=group)

    def sparse_or_dense(group):
        dist.all_reduce(make().to_sparse() if is_first else make(), group=group)

    def scaled_or_not(group):
        dist.all_reduce(
            make(), dist._make_nccl_premul_sum(2.0) if is_first else ReduceOp.SUM, group
        )

    def types_of_one_width(group):
        bits = ones(2, dtype=torch.uint8, device=device)
        dist.broadcast(bits.view(torch.uint4) if is_first else bits, 0, group)

    for call, sides in [
        (sparse_or_dense, ("a sparse all_reduce", "all_reduce(f32")),
        (scaled_or_not, ("PREMUL_SUM", "sum)")),
        (types_of_one_width, ("(u4", "(u8")),
        (gather_or_scatter, ("gather", "scatter")),
        (bitwise, (" and", " or")),
        (roots, ("root 0", "root 1")),
        (moved_types, ("f8e4m3fnuz", "f8e5m2fnuz")),
        (sparse_sizes, ("size [2]", "size [3]")),
    ]:
        group = dist.new_group()
        with pytest.raises(coterie.torch.Error) as caught:
            call(group)
            dist.barrier(group)
        assert caught.value.code == Code.FAILED_PRECONDITION
        assert all(side in str(caught.value) for side in sides), caught.value


@on_ranks(2)
def test_a_receive_of_another_type_or_size_fails(rank, device):
    join(rank, device)
    for sent, into, sides in [
        (ones(2), zeros(2, dtype=torch.int32), ("f32", "s32")),
        (ones(2, dtype=torch.bfloat16), zeros(2, dtype=torch.float16), ("bf16", "(f16")),
        (ones(2).view(torch.bits16), zeros(2).view(torch.uint16), ("bits16", "u16")),
        (ones(2), zeros(3), ("count 2", "count 3")),
    ]:
        group = dist.new_group()
        if rank.index == 0:
            with suppress(coterie.Error):
                dist.send(tensor := sent.to(device), 1, group)
                tensor.cpu()
        else:
            with pytest.raises(coterie.torch.Error) as caught:
                dist.recv(tensor := into.to(device), 0, group)
                tensor.cpu()
            assert caught.value.code == Code.FAILED_PRECONDITION
            assert all(side in str(caught.value) for side in sides), caught.value


@on_ranks(2)
def test_every_type_moves_and_passes_for_no_other(rank):
    join(rank)
    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    names = []
    for dtype in sorted((each for each in dtypes if "torch.q" not in str(each)), key=str):
        sent = torch.arange(48, dtype=torch.uint8) % 2
        data = sent.clone() if rank.index == 0 else zeros(48, dtype=torch.uint8)
        dist.broadcast(data.view(dtype), 0)
        assert data.equal(sent), dtype
        names.append(Operands(data.device, None).input(data.view(dtype)).dtype)
    assert len(set(names)) == len(names) > 40, names


def typed(size, dtype):
    return ones(size).to(dtype)


def gather_into(out, given):
    return lambda g, r: dist.all_gather_into_tensor(typed(4, out), typed(2, given), g)


MISTAKES = {
    "f16 into bf16": gather_into(torch.bfloat16, torch.float16),
    "f16 into f32": gather_into(torch.float32, torch.float16),
    "f8 into u8": gather_into(torch.uint8, torch.float8_e4m3fnuz),
    "f8 into f8": gather_into(torch.float8_e5m2fnuz, torch.float8_e4m3fnuz),
    "s32 into f32": lambda g, r: dist.all_to_all_single(ones(2), ones(2).int(), group=g),
    "a sum into f64": lambda g, r: dist.reduce_scatter_tensor(ones(1).double(), ones(2), group=g),
    "a short output": lambda g, r: dist.all_gather_into_tensor(ones(3), ones(2), g),
    "a short input": lambda g, r: dist.reduce_scatter_tensor(ones(2), ones(3), group=g),
    "gathered rows": lambda g, r: dist.all_gather_into_tensor(ones(3, 4), ones(2, 3), g),
    "scattered rows": lambda g, r: dist.reduce_scatter_tensor(ones(3, 2), ones(4, 3), group=g),
    "a short list": lambda g, r: dist.all_gather([ones(2)], ones(2), g),
    "a long list": lambda g, r: dist.all_gather([ones(2)] * 3, ones(2), g),
    "other shapes": lambda g, r: dist.all_gather([ones(2, 3), ones(2, 3)], ones(3, 2), g),
    "gathered shapes": lambda g, r: dist.gather(ones(3, 2), [ones(2, 3), ones(2, 3)], r, g),
    "gathered list": lambda g, r: dist.gather(ones(2), [ones(2)], r, g),
    "scattered shapes": lambda g, r: dist.scatter(ones(3, 2), [ones(2, 3), ones(2, 3)], r, g),
    "scattered list": lambda g, r: dist.scatter(ones(2), [ones(2)] * 3, r, g),
    "odd rows": lambda g, r: dist.all_to_all_single(ones(3, 2), ones(3, 2), group=g),
    "wrong splits": lambda g, r: dist.all_to_all_single(ones(4), ones(4), [1, 2], [2, 2], g),
    "a scalar to split": lambda g, r: dist.all_to_all_single(ones(()), ones(()), group=g),
    "bits of floats": lambda g, r: dist.all_reduce(ones(2), ReduceOp.BOR, g),
    "no such root": lambda g, r: dist.broadcast(ones(2), group=g, group_src=2),
    "a negative tag": lambda g, r: dist.isend(ones(2), 1 - r, g, tag=-1),
    "a sparse maximum": lambda g, r: dist.all_reduce(ones(2).to_sparse(), ReduceOp.MAX, g),
    "a sparse broadcast": lambda g, r: dist.broadcast(ones(2).to_sparse(), 0, g),
}


@on_ranks(2)
def test_what_gloo_refuses_is_refused(rank):
    warnings.simplefilter("ignore", FutureWarning)
    join(rank)
    for name, mistake in MISTAKES.items():
        # Earlier releases of Gloo let some of these through.
        for group in [dist.new_group(backend="gloo")] * HAS_BACKEND + [dist.group.WORLD]:
            with suppress(RuntimeError, ValueError, IndexError):
                mistake(group, rank.index)
                pytest.fail(f"{dist.get_backend(group)} accepts {name}")
        dist.all_reduce(total := ones(1))
        assert total.item() == 2, name


def in_place_at_the_front(group, rank):
    x = torch.arange(8.0) + rank
    dist.reduce_scatter_tensor(x[:4], x, group=group)
    return x[:4]


def gathered_from_the_front(group, rank):
    x = torch.arange(8.0) + 10 * rank
    dist.all_gather_into_tensor(x, x[:4], group)
    return x


def splits_on_one_rank(group, rank):
    splits = [[2, 2], [2, 2]] if rank else [None, None]
    dist.all_to_all_single(out := zeros(4), torch.arange(4.0) + 10 * rank, *splits, group)
    return out


def scattered_bits(group, rank):
    given = torch.tensor([12, 10, 6, 5]) + rank
    dist.reduce_scatter_tensor(out := zeros(2).long(), given, ReduceOp.BXOR, group)
    return out


def outputs_that_overlap(group, rank):
    x, out = torch.arange(4.0) + rank, zeros(2)
    dist.all_reduce_coalesced([x, x[1:3]], group=group)
    dist.all_gather([out] * 2, ones(2) + rank, group)
    return torch.cat([x, out])


def a_strided_output_that_autograd_has_saved(group, rank):
    weight, saved = ones(2, 2, requires_grad=True), ones(2, 2).T
    loss = (weight * saved).sum()
    dist.broadcast(saved, 0, group)
    return torch.autograd.grad(loss, weight)[0]


def sparse_sum(group, rank):
    dense = zeros(3, 4, 2)
    dense[rank, 1], dense[2, 3] = rank + 1, 5
    tensors = [dense.to_sparse(2), (dense * rank).to_sparse()]
    for tensor in tensors:
        dist.all_reduce(tensor, group=group, async_op=True).wait()
    return torch.stack([tensor.to_dense() for tensor in tensors])


@on_ranks(2)
def test_what_gloo_accepts_works(rank):
    warnings.simplefilter("ignore", FutureWarning)
    join(rank)
    gloo = dist.new_group(backend="gloo")
    for call in (
        in_place_at_the_front,
        splits_on_one_rank,
        scattered_bits,
        outputs_that_overlap,
        a_strided_output_that_autograd_has_saved,
        sparse_sum,
    ):
        ours, theirs = call(None, rank.index), call(gloo, rank.index)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, msg=call.__name__)
    assert gathered_from_the_front(None, rank.index).tolist() == [0, 1, 2, 3, 10, 11, 12, 13]
    if HAS_BACKEND:
        dist.gather_single(ones(2) + rank.index, out := zeros(2, 2), 1)
        assert rank.index == 0 or out.tolist() == [[1, 1], [2, 2]]


@on_ranks(2)
def test_a_refusal_says_what_to_do_and_changes_nothing(rank):
    join(rank)
    for call, advice in [
        (lambda: dist.all_reduce(typed(4, torch.uint8).view(torch.bits8)), "convert it"),
        (lambda: dist.all_reduce(typed(4, torch.float8_e4m3fnuz)), "f8e4m3fnuz"),
        (lambda: dist.all_to_all_single(ones(4), ones(4), [1, 2], [2, 2]), "must divide 4 rows"),
        (lambda: dist.all_gather_into_tensor(ones(4), ones(4), async_op=True), "must have 8"),
        (lambda: coterie.torch.empty_symmetric(-1), "size"),
    ]:
        assert advice in str(failure_of(call))
    dist.all_reduce(total := ones(1))
    assert total.item() == 2
