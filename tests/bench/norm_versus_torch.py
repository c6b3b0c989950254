"""Times the fused all-reduce and RMSNorm beside Coterie's all-reduce and torch's own operations.

The ranks are processes on the CPU, with one thread each. It needs only the package coterie and
torch, and prints a table.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
import torch.distributed as dist
from torch import Tensor
from versus_torch import BATCHES, join

from coterie.torch import all_reduce_rms_norm

EPS = 1e-5
Side = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def unfused(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """This side may work in place, which is the faster way."""
    dist.all_reduce(x)
    x += residual
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS), x


def fused(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    return all_reduce_rms_norm(x, residual, weight, EPS)


def time_sides(dtype: torch.dtype, tokens: int, hidden: int) -> list[float]:
    """Gives each side's median in microseconds, on the slowest rank. The sides take turns."""
    source, residual = torch.randn(2, tokens, hidden, dtype=dtype)
    weight, x = torch.randn(hidden, dtype=dtype), torch.empty_like(source)
    torch.testing.assert_close(
        *(side(source.clone(), residual, weight) for side in (fused, unfused))
    )
    calls = max(3, min(200, (16 << 20) // source.nbytes))
    times: dict[Side, list[float]] = {unfused: [], fused: []}
    for _ in range(BATCHES + 1):
        for side, batches in times.items():
            dist.barrier()
            seconds = 0.0
            for _ in range(calls):
                x.copy_(source)  # As the kernel before it would.
                start = time.perf_counter()
                side(x, residual, weight)
                seconds += time.perf_counter() - start
            spent = torch.tensor(seconds / calls * 1e6)
            dist.all_reduce(spent, dist.ReduceOp.MAX)
            batches.append(spent.item())
    # The first batch is the warm-up.
    return [statistics.median(batches[1:]) for batches in times.values()]


@torch.inference_mode()
def run_rank(rank: int, size: int, folder: str) -> None:
    join("coterie", rank, size, folder)
    lines = ["type      hidden  tokens  unfused us  fused us  ratio"]
    for dtype in ("bfloat16", "float32"):
        for hidden in (4096, 8192):
            for tokens in (1, 4, 16, 64, 512):
                theirs, ours = time_sides(getattr(torch, dtype), tokens, hidden)
                times = f"{theirs:11.1f} {ours:9.1f} {theirs / ours:6.2f}"
                lines.append(f"{dtype:8} {hidden:7} {tokens:7} {times}")
    if rank == 0:
        print(*lines, sep="\n", flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranks", type=int, nargs="?", default=2)
    size = parser.parse_args().ranks
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(size, get_context("spawn")) as pool,
    ):
        for future in [pool.submit(run_rank, rank, size, folder) for rank in range(size)]:
            future.result()


if __name__ == "__main__":
    main()
