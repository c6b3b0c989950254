"""Compares Coterie with Gloo across machines, through torch.distributed.

`./dev bench network` starts it under mpirun. It prints JSON lines. Its arguments are a folder
for the store, and the operations if not all are wanted.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.distributed as dist
from versus_torch import compare, join

SIZES = (8, *(1 << shift for shift in range(6, 27, 2)))


def list_calls(whole: torch.Tensor, other: torch.Tensor) -> Iterator[tuple[str, Callable]]:
    """Each call takes a group. It reads `whole`, and writes that or `other`."""
    rank, size = dist.get_rank(), dist.get_world_size()
    blocks, other_blocks = list(whole.chunk(size)), list(other.chunk(size))

    def round_trip(group: dist.ProcessGroup) -> None:
        if rank == 0:
            dist.send(whole, size - 1, group)
            dist.recv(other, size - 1, group)
        elif rank == size - 1:
            dist.recv(other, 0, group)
            dist.send(other, 0, group)

    yield "all_reduce", partial(dist.all_reduce, whole)
    yield "broadcast", partial(dist.broadcast, whole, 0)
    yield "reduce", partial(dist.reduce, whole, 0)
    yield "all_gather", partial(dist.all_gather_into_tensor, other, blocks[0])
    yield "reduce_scatter", partial(dist.reduce_scatter_tensor, other_blocks[0], whole)
    yield "all_to_all", partial(dist.all_to_all_single, other, whole)
    yield "gather", partial(dist.gather, blocks[0], None if rank else other_blocks, 0)
    yield "scatter", partial(dist.scatter, other_blocks[0], None if rank else blocks, 0)
    yield "round_trip", round_trip


def main() -> None:
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    folder, *only = sys.argv[1:]
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "eth0")
    join("coterie", rank, size, folder)
    groups = {"coterie": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
    for num_bytes in SIZES:
        source = torch.arange(max(num_bytes // 4, size)).remainder(1000).add(rank).float()
        whole, other = torch.empty_like(source), torch.empty_like(source)
        for name, call in list_calls(whole, other):
            if only and name not in only:
                continue
            sides = {library: partial(call, group=group) for library, group in groups.items()}
            results = []
            for side in sides.values():
                whole.copy_(source)
                other.zero_()
                side()
                results.append(torch.cat([whole, other]))
            # Gloo leaves partial sums on the ranks that are not the root.
            assert (name == "reduce" and rank != 0) or torch.equal(*results), name
            del results
            calls = max(1, min(50, (8 << 20) // num_bytes))
            compare(f"torch_{name}", source.nbytes, sides, calls, partial(whole.copy_, source))
    barriers = {library: partial(dist.barrier, group) for library, group in groups.items()}
    compare("torch_barrier", 0, barriers, 50)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
