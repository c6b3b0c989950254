"""torch's compilers, tracers, profiler and other tools see Coterie as they see Gloo."""

import json
import os
import warnings
from datetime import timedelta

import pytest
import tomllib
import torch
import torch.distributed as dist
from torch._subclasses import FakeTensorMode
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel

import coterie.torch
from coterie import Code
from ranks import EXAMPLES, on_ranks, run_script
from torch_world import HAS_BACKEND, failure_of, join, needs_backend


def gradients(rank, device, group=None, prepare=lambda model: model, steps=3):
    torch.manual_seed(0)
    network = torch.nn.Linear(4, 4, device=device)
    model = prepare(DistributedDataParallel(network, process_group=group))
    for step in range(steps):
        network.zero_grad()
        model(torch.full((4,), step + rank.index + 1.0, device=device)).sum().backward()
    return network.weight.grad.unique().tolist()


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_ddp_trains_under_compile(rank, device):
    join(rank, device)
    compiled = gradients(rank, device, prepare=lambda m: torch.compile(m, backend="aot_eager"))
    assert compiled == [3.5]


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_ddps_hooks(rank, device):
    join(rank, device)

    def with_builtin(kind):
        return lambda model: model._register_builtin_comm_hook(kind) or model

    def with_hook(state, hook):
        return lambda model: model.register_comm_hook(state, hook) or model

    low_rank = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.5)
    for prepare in [
        with_builtin(dist.BuiltinCommHookType.ALLREDUCE),
        with_builtin(dist.BuiltinCommHookType.FP16_COMPRESS),
        with_hook(None, default_hooks.fp16_compress_hook),
        with_hook(low_rank, powerSGD_hook.powerSGD_hook),
    ]:
        values = gradients(rank, device, prepare=prepare)
        assert values == pytest.approx([3.5] * len(values), rel=1e-5)


def double_and_sum(x):
    dist.all_reduce(doubled := x * 2)
    return doubled + 1


class DoubleAndSum(torch.nn.Module):
    def forward(self, x):
        return double_and_sum(x)


@on_ranks(2)
def test_a_trace_keeps_a_collective_or_raises(rank):
    warnings.simplefilter("ignore")
    join(rank)
    ones = torch.ones(2)
    for how in ({}, {"tracing_mode": "fake"}, {"pre_dispatch": True}):
        if HAS_BACKEND:
            assert make_fx(double_and_sum, **how)(ones)(ones * 3).tolist() == [13, 13]
        else:
            error = failure_of(make_fx(double_and_sum, **how), ones)
            assert "would lose this collective" in str(error)
    exported = torch.export.export(DoubleAndSum(), (ones,)).module()
    assert exported(ones * 3).tolist() == [13, 13]
    if hasattr(torch.jit, "trace"):
        # It raises on Gloo too.
        with pytest.raises(RuntimeError, match=r"not part of the active trace|would lose"):
            torch.jit.trace(double_and_sum, ones)
    assert double_and_sum(ones).tolist() == [5, 5]


@on_ranks(2)
def test_tensors_without_data_and_gradients_through_a_collective(rank):
    import torch.distributed._tools.fake_collectives

    join(rank)
    # Rank 1 makes neither call, so a call that communicated would not match its next.
    if rank.index == 0:
        dist.all_reduce(torch.ones(4, device="meta"))
        with FakeTensorMode():
            dist.all_reduce(torch.ones(4))
    dist.all_reduce(tripled := torch.ones(2, requires_grad=True) * 3)
    with pytest.warns(UserWarning, match="autograd kernel was not registered"):
        tripled.sum().backward()


@pytest.mark.quick_on_gpu()
@on_ranks(2)
def test_the_profiler_shows_each_call_once(rank, device):
    join(rank, device)
    dist.all_reduce(x := torch.ones(2, 3, device=device))
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, record_shapes=True) as profile:
        dist.all_reduce(x)
        dist.all_reduce(x, async_op=True).get_future().wait()
        dist.all_gather([x + 1, x + 2], x, async_op=True).wait()
        (dist.send if rank.index else dist.recv)(x[0], 1 - rank.index)
        with torch.profiler.record_function("later"):
            dist.barrier()
    *events, later, barrier = (
        event for event in profile.events() if event.name.startswith(("coterie:", "later"))
    )
    assert [(event.name, event.input_shapes) for event in events] == [
        ("coterie:all_reduce", [[2, 3]]),
        ("coterie:all_reduce", [[2, 3]]),
        ("coterie:all_gather", [[2, 3]]),
        ("coterie:send" if rank.index else "coterie:recv", [[3]]),
    ]
    assert barrier.name == "coterie:barrier"
    for event in events:
        assert event.is_async
        assert event.time_range.start < event.time_range.end <= later.time_range.start


@needs_backend
@on_ranks(2)
def test_what_lies_behind_the_dispatcher(rank):
    from torch.distributed.tensor.debug import CommDebugMode

    os.environ["TORCH_FR_BUFFER_SIZE"] = "100"
    join(rank)
    x, group = torch.ones(3), dist.group.WORLD
    with CommDebugMode() as mode:
        dist.all_reduce(x)
        dist.broadcast(x, 0)
    counts = {str(operator): count for operator, count in mode.get_comm_counts().items()}
    assert counts == {"c10d.allreduce_": 1, "c10d.broadcast_": 1}

    _, work = torch.ops.c10d.broadcast_([x.add_(rank.index)], group.boxed(), 1, 0)
    assert dist.Work.unbox(work).wait() and x.tolist() == [3] * 3

    # From 2.16 on only `dist.split_group` attaches the recorder, and that needs an accelerator.
    is_split = torch.__version__ < (2, 16)
    child = group.split_group([0, 1], group_name="child") if is_split else dist.new_group()
    child.allreduce([torch.ones(5)]).wait()

    named = {"backend": "coterie"} if torch.__version__ >= (2, 16) else {}
    entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json(**named))["entries"]
    assert [entry["input_sizes"] for entry in entries] == [[[3]], [[3]], [[3]], [[5]]]
    is_broadcast = ["broadcast" in entry["profiling_name"] for entry in entries]
    assert is_broadcast == [False, True, True, False]
    dist.destroy_process_group()


@on_ranks(2)
def test_groups_of_two_backends_and_torchs_debug_mode(rank, device):
    join(rank, device, backend="cpu:gloo,cuda:coterie")
    assert gradients(rank, device) == [3.5]
    ours = dist.new_group(backend="cpu:coterie,cuda:gloo")
    assert gradients(rank, "cpu", ours) == [3.5]
    assert isinstance(ours, coterie.torch.ProcessGroup)
    assert not isinstance(dist.new_group(backend="gloo"), coterie.torch.ProcessGroup)
    if HAS_BACKEND:
        names = [
            group._get_backend(torch.device(kind)).name()
            for group in (dist.group.WORLD, ours)
            for kind in ("cpu", "cuda")
        ]
        assert names == ["gloo", "coterie", "coterie", "gloo"]
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    checked = dist.new_group(backend="coterie")
    assert gradients(rank, device, checked) == [3.5]
    assert coterie.torch.empty_symmetric(3, group=checked).shape == (3,)


@pytest.mark.quick_on_gpu()
@on_ranks(3)
def test_splitting(rank, device):
    members, limit = [rank.size - 1, 0], timedelta(seconds=30)
    if device == "cuda":
        join(rank, device, device_id=torch.device("cuda", rank.index % torch.cuda.device_count()))
        # `device_id` has formed the clique, so even the first call can be captured.
        x = torch.ones(4, device=device)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            dist.all_reduce(x)
        graph.replay()
        assert x.tolist() == [rank.size] * 4
        members.sort()
        child = dist.split_group(split_ranks=[members], timeout=limit)
        if rank.index in members:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                dist.all_reduce(x, group=child)
            graph.replay()
            assert x.tolist() == [2 * rank.size] * 4
        alone = dist.new_group([1])
        assert (alone == dist.GroupMember.NON_GROUP_MEMBER) == (rank.index != 1)
    else:
        # `dist.split_group` needs an accelerator, and then calls this.
        join(rank)
        child = dist.group.WORLD.split_group(members, timeout=limit, group_name="child")
    if rank.index not in members:
        assert child in (None, dist.GroupMember.NON_GROUP_MEMBER)
        return
    assert (child.rank(), child.size()) == (members.index(rank.index), 2)
    outs = [torch.zeros(1, device=device) for _ in members]
    child.allgather([outs], [torch.full((1,), float(rank.index), device=device)]).wait()
    assert [out.item() for out in outs] == members


@on_ranks(2)
def test_changing_a_timeout(rank):
    join(rank)
    group = dist.new_group()
    (dist.set_timeout if HAS_BACKEND else lambda limit, _: group.set_timeout(limit))(
        timedelta(milliseconds=200), group
    )
    if rank.index == 0:
        error = failure_of(dist.all_reduce, torch.ones(1), group=group)
        assert (error.code, error.ranks_at_fault) == (Code.DEADLINE_EXCEEDED, (1,))
        assert "200ms" in str(error)
    dist.barrier()


@needs_backend
def test_torch_finds_the_backend_with_no_import(tmp_path):
    project = tomllib.loads((EXAMPLES.parents[1] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch.distributed.backends"]["coterie"]
    # pip writes these two files, which the staged package lacks.
    (metadata := tmp_path / "coterie-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: coterie\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch.distributed.backends]\ncoterie={target}")
    script = """
        import sys, torch, torch.distributed as dist
        sys.path.append(sys.argv[1])
        dist.init_process_group("coterie", store=dist.HashStore(), rank=0, world_size=1)
        work = dist.all_reduce(torch.ones(1), async_op=True)
        print(dist.get_backend(), work.wait(), work.is_completed())
    """
    assert run_script(script, tmp_path) == "coterie True True\n"


@needs_backend
@on_ranks(2)
def test_sharded_models_train_under_compile(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel

    join(rank)
    mesh, inputs = init_device_mesh("cpu", (2,)), torch.arange(8.0).view(2, 4) / 8
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}

    def make_model():
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 4))

    whole = make_model()
    whole(inputs).sum().backward()
    for model in (
        fully_shard(make_model(), mesh=mesh),
        parallel.parallelize_module(make_model(), mesh, plan),
    ):
        torch.compile(model, backend="aot_eager")(inputs).sum().backward()
        for sharded, expected in zip(model.parameters(), whole.parameters(), strict=True):
            torch.testing.assert_close(sharded.grad.full_tensor(), expected.grad)


@on_ranks(2)
def test_a_coalesced_call_reads_its_inputs_first(rank):
    join(rank)
    for order in (1, -1):
        middle, last = torch.full((2,), rank.index + 1.0), torch.zeros(4)
        calls = [(last, middle), (middle, torch.full((1,), rank.index + 7.0))]
        with dist._coalescing_manager():
            for out, tensor in calls[::order]:
                dist.all_gather_into_tensor(out, tensor)
        assert (last.tolist(), middle.tolist()) == ([1, 1, 2, 2], [7, 8])
