"""The all-reduce with an RMSNorm, in the Python API, in programs and in torch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist

import coterie
from coterie import Code
from coterie.torch import all_reduce_rms_norm
from ranks import N, data, on_each, on_ranks
from torch_world import failure_of, join


def norm_of(rows, weight, eps):
    rows = np.asarray(rows, np.float64).reshape(-1, len(weight))
    return (rows / np.sqrt((rows**2).mean(-1, keepdims=True) + eps) * weight).ravel()


def test_the_outputs_replace_the_inputs_unless_they_are_given(clique):
    total = sum(data(rank) for rank in range(N))
    weight = np.array([1, -2, 0.5], np.float32)

    def body(comm):
        rows, residual = data(comm.rank), data(7)
        comm.all_reduce_rms_norm(rows, weight, eps=0.25, residual=residual)
        assert residual.tolist() == (total + data(7)).tolist()
        assert rows == pytest.approx(norm_of(residual, weight, 0.25), rel=1e-6)

        rows, out, total_out = data(comm.rank), data(0), data(0)
        comm.all_reduce_rms_norm(
            rows, weight, eps=0, out=out, residual_out=total_out, weight_bias=1
        )
        assert (rows.tolist(), total_out.tolist()) == (data(comm.rank).tolist(), total.tolist())
        assert out == pytest.approx(norm_of(total, weight + 1, 0), rel=1e-6)

    on_each(clique, body)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"residual": None}, "residual_out is needed"),
        ({"weight": data(0, 4)}, "not whole rows"),
        ({"weight": np.ones(3, np.float16)}, "f32 and f16"),
        ({"residual": data(0, 3)}, "residual has 3 elements"),
        ({"residual_out": data(0, 3)}, "residual_out has 3 elements"),
        ({"output_scale": data(0, 2)}, "one f32"),
        ({"output_scale": data(0, 1)}, "must have the type f8e4m3fn"),
        ({"eps": float("nan")}, "eps"),
    ],
)
def test_mistakes_are_refused(alone, changes, message):
    arguments = {"array": data(0, 6), "weight": data(0, 3), "residual": data(1, 6), "eps": 0}
    with pytest.raises(coterie.Error, match=message) as caught:
        alone.all_reduce_rms_norm(**arguments | changes)
    assert caught.value.code == Code.INVALID_ARGUMENT


def test_a_program_normalizes(client):
    rows, residual, weight = (coterie.Slice(i, 0, size) for i, size in enumerate([24, 24, 12]))
    builder = coterie.ProgramBuilder([24, 24, 12], num_replicas=2)
    builder.add_collective(
        "all_reduce_rms_norm",
        builder.add_grouping(),
        [coterie.Operand(rows, residual, 6, "f32")],
        rms_norm=coterie.RmsNorm(
            hidden_size=3, eps=2, weight=weight, normed=rows, residual=residual, weight_bias=1
        ),
    )
    program = coterie.Program(builder.build().save())

    def run(device):
        buffers = [data(device, 6), data(5, 6), data(0, 3)]
        coterie.Executor(client, program, device, local_devices=[0, 1]).run(buffers)
        assert buffers[1].tolist() == (data(0, 6) + data(1, 6) + data(5, 6)).tolist()
        assert buffers[0] == pytest.approx(norm_of(buffers[1], data(0, 3) + 1, 2), rel=1e-6)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [0, 1]))


def random_tensor(seed, device, *shape):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator).bfloat16().to(device)


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_torch_gets_what_its_own_operations_give(rank, device):
    join(rank, device)
    parts = [random_tensor(index, device, 2, 40, 3).mT for index in range(2)]
    x, residual, weight = parts[rank.index], parts[0].flip(0), random_tensor(2, device, 40)
    total = parts[0] + parts[1] + residual
    expected = torch.nn.functional.rms_norm(total.float(), [40], weight.float(), 1e-5)

    normed, new_residual = all_reduce_rms_norm(x, residual, weight, 1e-5)
    assert torch.equal(new_residual, total)
    torch.testing.assert_close(normed, expected.bfloat16())
    scale = torch.tensor(0.25, device=device)
    scaled, _ = all_reduce_rms_norm(x, residual, weight, 1e-5, output_scale=scale)
    assert torch.equal(scaled.float(), (normed * 4).to(torch.float8_e4m3fn).float())
    assert torch.equal(all_reduce_rms_norm(x, None, weight, 0)[1], parts[0] + parts[1])

    assert "one row of x" in str(failure_of(all_reduce_rms_norm, x, None, weight[:20], 0))
    assert "residual has the" in str(failure_of(all_reduce_rms_norm, x, residual.mT, weight, 0))
    dist.destroy_process_group()


@on_ranks(2)
def test_torch_compiles_it_into_one_graph_and_keeps_an_unused_call(rank):
    join(rank)
    group = dist.new_group()
    x, weight = random_tensor(rank.index, "cpu", 3, 40), random_tensor(2, "cpu", 40)

    def layer(x, weight):
        all_reduce_rms_norm(x, None, weight, 1.0)
        normed, residual = all_reduce_rms_norm(x * 2, None, weight, 1e-5)
        return all_reduce_rms_norm(normed, residual, weight, 1e-5, group)

    # Only one rank compiles, so a call that was dropped would give a wrong result.
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True) if rank.index else layer
    for actual, expected in zip(compiled(x, weight), layer(x, weight), strict=True):
        assert torch.equal(actual, expected)

    normed, _ = all_reduce_rms_norm(x.requires_grad_(), None, weight, 1e-5)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        normed.sum().backward()
    dist.destroy_process_group()
