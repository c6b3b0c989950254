"""Compares Coterie with torch's own backends, through torch.distributed.

It needs only the package coterie and torch. It prints JSON lines, which
`./dev bench torch --from FILE` turns into ratios.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context, set_forkserver_preload

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # Registers the backend "fake".
from torch import nn

import coterie.torch  # noqa: F401

BATCHES = 9
NUM_TOKENS = 8


def compare(op, size, sides, calls, rewrite=None, settle=lambda: None, units=1):
    """The sides take turns. A time is the slowest rank's median, less the rewriting.

    It is the time of a call, or of one of the `units` of work that a call does.
    """
    sides = {"": lambda: None, **sides}
    times = {library: [] for library in sides}
    for _ in range(BATCHES + 1):
        for library, call in sides.items():
            dist.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                if rewrite:
                    rewrite()
                call()
            spent = torch.tensor((time.perf_counter() - start) / calls / units * 1e6)
            settle()
            dist.all_reduce(spent, dist.ReduceOp.MAX)
            times[library].append(spent.item())
    # The first batch is the warm-up.
    medians = {library: statistics.median(batches[1:]) for library, batches in times.items()}
    rewrite_us = medians.pop("")
    for library, time_us in medians.items():
        row = {
            "op": op,
            "dtype": "f32",
            "ranks": dist.get_world_size(),
            "bytes": size,
            "buffers": "ordinary",
        }
        row |= {
            "library": library,
            "time_us": time_us - rewrite_us,
            "rewrite_us": rewrite_us,
            "detail": library,
        }
        if dist.get_rank() == 0:
            print(json.dumps(row), flush=True)


def join(backend, rank, size, folder):
    torch.set_num_threads(1)
    store = f"file://{folder}/{backend}_store"
    dist.init_process_group(backend, init_method=store, rank=rank, world_size=size)


def all_reduces(groups, tensor, async_op=False):
    """Gives each side's call, having checked its sum. The tensor is left with zeros."""

    def make_call(group):
        if async_op:
            return lambda: dist.all_reduce(tensor, group=group, async_op=True).wait()
        return lambda: dist.all_reduce(tensor, group=group)

    sides = {name: make_call(group) for name, group in groups.items()}
    for name, call in sides.items():
        tensor.fill_(dist.get_rank() + 1)
        call()
        expected = sum(range(dist.get_world_size() + 1))
        assert name == "fake" or tensor.unique().tolist() == [expected], name
    tensor.zero_()
    return sides


def compare_all_reduce(groups):
    for size in (1 << shift for shift in range(10, 27, 2)):
        source, tensor = torch.ones(size // 4), torch.empty(size // 4)
        calls = max(2, min(100, (32 << 20) // size))
        sides = all_reduces(groups, tensor)
        compare("all_reduce", size, sides, calls, partial(tensor.copy_, source))


def compare_overhead(groups):
    """The backend "fake" does nothing, so its time is what torch itself spends on a call."""
    tensor = torch.empty(256)
    for op, async_op in (("overhead", False), ("async_overhead", True)):
        compare(op, tensor.nbytes, all_reduces(groups, tensor, async_op), 1000)


def compare_round_trip(groups):
    """Rank 0 sends to rank 1, which sends the same data back. Other ranks do nothing."""
    rank = dist.get_rank()

    def round_trip(group, outgoing, incoming):
        if rank == 0:
            dist.send(outgoing, 1, group)
            dist.recv(incoming, 1, group)
        elif rank == 1:
            dist.recv(incoming, 0, group)
            dist.send(incoming, 0, group)

    for size in (8, *(1 << shift for shift in range(6, 21, 2))):
        outgoing, incoming = torch.arange(1.0, size // 4 + 1), torch.empty(size // 4)
        sides = {name: partial(round_trip, g, outgoing, incoming) for name, g in groups.items()}
        for name, call in sides.items():
            incoming.zero_()
            call()
            assert rank > 1 or torch.equal(incoming, outgoing), name
        compare("round_trip", size, sides, min(100, (32 << 20) // size))


def compare_ddp(groups):
    def make_step(group):
        layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4))
        )
        model = nn.parallel.DistributedDataParallel(layers, process_group=group)
        optimizer, inputs = torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(2, 32, 256)

        def step():
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()

        return step, sum(parameter.nbytes for parameter in model.parameters())

    steps = {name: make_step(group) for name, group in groups.items()}
    compare("ddp_step", steps["coterie"][1], {name: step for name, (step, _) in steps.items()}, 4)


def decode(model):
    """Gives each new token's logit."""
    outputs = {"output_logits": True, "return_dict_in_generate": True}
    logits = model.generate(torch.tensor([[1]]), max_new_tokens=NUM_TOKENS, **outputs).logits
    return torch.cat(logits).amax(1).tolist()


@cache
def load_shard(backend, rank, size, folder):
    from transformers import LlamaForCausalLM, logging
    from transformers.distributed import DistributedConfig

    logging.disable_progress_bar()
    join(backend, rank, size, folder)
    config = DistributedConfig(tp_size=size)
    return LlamaForCausalLM.from_pretrained(folder, distributed_config=config)


def decode_with_shard(*arguments):
    return decode(load_shard(*arguments))


def compare_decode(groups):
    """The model has random weights and the sizes of SmolLM2-135M, with 8 heads in place of 9."""
    from transformers import LlamaConfig, LlamaForCausalLM, logging

    logging.disable_progress_bar()
    rank, size = dist.get_rank(), dist.get_world_size()
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=8,
        num_key_value_heads=max(4, size),
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    with ExitStack() as stack:
        shared = [None, None]
        if rank == 0:
            whole = LlamaForCausalLM(config).eval()
            shared = [stack.enter_context(tempfile.TemporaryDirectory()), decode(whole)]
            whole.save_pretrained(shared[0])
        dist.broadcast_object_list(shared)
        folder, expected = shared

        def start_side(backend):
            """transformers uses the default group, so each side needs processes of its own."""
            worker = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            stack.callback(worker.submit, dist.destroy_process_group)
            return lambda: worker.submit(decode_with_shard, backend, rank, size, folder).result()

        sides = {name: start_side(name) for name in groups}
        for call in sides.values():
            torch.testing.assert_close(call(), expected, rtol=0, atol=1e-3)
        compare("decode", 4 * config.hidden_size, sides, 1, units=NUM_TOKENS)


def compare_host_time(groups):
    """The host's time alone. Too few calls are in a batch to fill the stream's queue."""
    tensor = torch.empty(256, device="cuda")
    for op, async_op in (("host_time", False), ("async_host_time", True)):
        sides = all_reduces(groups, tensor, async_op)
        compare(op, tensor.nbytes, sides, 32, settle=torch.cuda.synchronize)


# Each comparison, and the backend that it sets beside Coterie.
COMPARISONS = {
    "overhead": (compare_overhead, "fake"),
    "round_trip": (compare_round_trip, "gloo"),
    "all_reduce": (compare_all_reduce, "gloo"),
    "ddp": (compare_ddp, "gloo"),
    "decode": (compare_decode, "gloo"),
    "host_time": (compare_host_time, "nccl"),
}


def run(rank, size, folder, name):
    comparison, baseline = COMPARISONS[name]
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if baseline == "nccl":
        torch.cuda.set_device(rank % torch.cuda.device_count())
        if size > torch.cuda.device_count():
            # NCCL lets processes share a GPU only if it takes them for machines.
            os.environ.update(
                NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1"
            )
    else:
        # transformers would put its model on a GPU.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    join("coterie", rank, size, folder)
    comparison({"coterie": dist.group.WORLD, baseline: dist.new_group(backend=baseline)})
    dist.destroy_process_group()


def reason_to_skip(name, size):
    if name == "host_time" and not torch.cuda.is_available():
        return "torch has no GPU"
    if name == "decode" and not find_spec("transformers"):
        return "transformers is not installed"
    if name == "decode" and size not in (2, 4, 8):
        return "the model splits among 2, 4 or 8 ranks"
    if name == "round_trip" and size < 2:
        return "it takes two ranks"
    return None


def parse_names(text):
    names = [name.strip().lower().replace("-", "_") for name in text.split(",")]
    if unknown := [name for name in names if name not in COMPARISONS]:
        raise argparse.ArgumentTypeError(f"no '{unknown[0]}'; try {', '.join(COMPARISONS)}")
    return names


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranks", type=int, nargs="?", default=2, help="(default: 2)")
    parser.add_argument(
        "--only", type=parse_names, default=COMPARISONS, help=f"some of {','.join(COMPARISONS)}"
    )
    args = parser.parse_args()
    if args.ranks < 1:
        parser.error("the number of ranks must be positive")
    # Each comparison has its own processes, so that the idle threads of one cannot slow another.
    set_forkserver_preload(["torch"])
    for name in args.only:
        if reason := reason_to_skip(name, args.ranks):
            print(f"{name} is skipped: {reason}", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(
                run, (args.ranks, folder, name), args.ranks, start_method="forkserver"
            )


if __name__ == "__main__":
    main()
