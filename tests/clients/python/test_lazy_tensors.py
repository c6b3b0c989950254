"""Arrays whose memory is not their value give the right result, or are refused."""

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import AsyncCollectiveTensor

import coterie
import coterie.torch
from ranks import on_ranks
from torch_world import HAS_BACKEND, join


def negated(value=2.0, device="cpu"):
    """It is contiguous, and its memory holds the opposite of `value`."""
    return torch.tensor([complex(1, -value)], device=device).conj().imag


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (negated, "resolve_neg"),
        (lambda: torch.ones(1, dtype=torch.complex64).conj(), "resolve_conj"),
        (lambda: torch._efficientzerotensor(1), "clone"),
        (lambda: AsyncCollectiveTensor(torch.ones(1)), "no memory of its own"),
        (lambda: torch._to_functional_tensor(torch.ones(1)), "no memory of its own"),
        (lambda: torch.ones(1).to_sparse(), "no memory of its own"),
    ],
)
def test_the_python_api_refuses_a_lazy_tensor(client, alone, make, advice):
    lazy = make()
    plain = torch.zeros(1, dtype=lazy.dtype)
    program = coterie.ProgramBuilder([plain.nbytes]).build()
    for use in (
        lambda: alone.all_gather(lazy, plain),
        lambda: alone.all_gather(plain, lazy),
        lambda: coterie.SymmetricMemory(alone, lazy),
        lambda: coterie.Executor(client, program, 0).run([lazy]),
    ):
        with pytest.raises(coterie.Error, match=advice):
            use()


def test_the_advice_gives_the_value(alone):
    alone.all_gather(negated(-2).resolve_conj().resolve_neg(), out := torch.zeros(1))
    assert out.item() == -2


def test_an_output_that_shares_memory_until_it_is_written_gets_its_own(alone):
    original = torch.zeros(4)
    alone.all_gather(torch.ones(4), clone := original._lazy_clone())
    assert (original.tolist(), clone.tolist()) == ([0] * 4, [1] * 4)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_jax_array_is_never_written(alone, dtype):
    with jax.default_device(jax.devices("cpu")[0]):
        immutable = jnp.zeros(4, dtype)
        with pytest.raises(coterie.Error, match="read-only"):
            alone.all_gather(jnp.ones(4, dtype), immutable)
    assert immutable.tolist() == [0] * 4


@on_ranks(2)
def test_torchs_collectives_take_a_lazy_tensors_value(rank, device):
    join(rank, device)
    own, peer = rank.index + 1.0, 1 - rank.index
    zero = torch._efficientzerotensor(1, device=device)

    dist.all_reduce(total := negated(own, device))
    dist.broadcast(shared := negated(own, device), 1, async_op=True).wait()
    dist.all_gather(outs := [negated(9, device) for _ in range(2)], negated(own, device))
    assert [t.item() for t in (total, shared, *outs)] == [3, 2, 1, 2]
    dist.all_gather(outs, zero if rank.index == 0 else negated(own, device))
    assert [out.item() for out in outs] == [0, 2]
    dist.reduce_scatter(total, [zero, negated(own, device)])
    assert total.item() == 3 * rank.index
    (dist.send if rank.index else dist.recv)(moved := negated(own, device), peer)
    assert moved.item() == 2
    original = torch.full((4,), own, device=device)
    dist.all_reduce(clone := original._lazy_clone())
    assert (original.tolist(), clone.tolist()) == ([own] * 4, [3] * 4)

    for out, advice in [(zero, "clone"), (total.expand(2), "contiguous")]:
        with pytest.raises(coterie.torch.Error, match=advice):
            dist.all_gather([out, out], out, async_op=True)
    quantized = torch.quantize_per_tensor(torch.ones(1), own, 0, torch.qint8)
    # From torch 2.14 on, the dispatcher refuses it before any backend can.
    with (
        pytest.raises(NotImplementedError, match="Quantized")
        if HAS_BACKEND
        else pytest.raises(coterie.torch.Error, match="dequant")
    ):
        dist.all_gather([quantized, quantized], quantized, async_op=True)
