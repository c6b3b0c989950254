"""Prints the threads and the share of a core that idle groups cost a process.

It needs only the package coterie and torch. Each group has made a blocking call, an asynchronous
call and a transfer. Two ranks meet through a TCPStore on loopback, whose server runs in a third
process. With --fakes, it also measures cliques on the emulated GPU, each
with a client and a prefix in the store as torch's groups have.
"""

import argparse
import ctypes
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
import torch.distributed as dist

import coterie
import coterie.torch
from coterie.torch._config import _Store

# Threads that start on demand have ended by then.
SETTLING_SECONDS = 3


class CountingStore(_Store):
    num_gets = 0

    def try_get(self, key: str) -> bytes | None:
        CountingStore.num_gets += 1
        return super().try_get(key)


def torch_groups(backend: str, store: dist.Store, rank: int, count: int) -> list[object]:
    dist.init_process_group(backend, store=store, rank=rank, world_size=2)
    groups = [dist.new_group() for _ in range(count)]
    for group in groups:
        tensor = torch.ones(4)
        dist.all_reduce(tensor, group=group)
        dist.all_reduce(tensor, group=group, async_op=True).wait()
        (dist.send, dist.recv)[rank](tensor, 1 - rank, group)
    return groups


def gpu_cliques(
    fakes: Path, spans_machines: bool, store: dist.Store, rank: int, count: int
) -> list[object]:
    os.environ["COTERIE_NCCL_LIBRARY"] = str(fakes / "libnccl.so.2")
    ctypes.CDLL(str(fakes / "libcuda.so.1"))
    first = coterie.Client(backend="cuda")
    stream = coterie.Stream(first)
    array = replace(coterie.Allocation(first, 16).array, size=4, dtype="f32")
    cliques = []
    for index in range(count):
        client = coterie.Client(
            backend="cuda",
            store=CountingStore(dist.PrefixStore(str(index), store)),
            machine_name=rank if spans_machines else None,
        )
        key = coterie.CliqueKey([0, 1])
        cliques.append(coterie.Clique(client, key, local_ranks=[rank], device_ordinals=[0]))
        coterie.Communicator(cliques[-1], stream=stream).all_reduce(array).wait()
    return cliques


def thread_names() -> list[str]:
    return [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]


def measure(make: Callable[..., object], rank: int, port: int, flags: argparse.Namespace) -> str:
    torch.set_num_threads(1)
    store = dist.TCPStore("127.0.0.1", port)
    num_before = len(thread_names())
    groups = make(store, rank, flags.groups)
    time.sleep(SETTLING_SECONDS)
    start, cpu_start, gets_start = time.monotonic(), time.process_time(), CountingStore.num_gets
    time.sleep(flags.seconds)
    cpu, seconds = time.process_time() - cpu_start, time.monotonic() - start
    names = thread_names()
    row = (
        f"{len(names) - num_before:13d} {sum(name.startswith('coterie-') for name in names):10d} "
        f"{cpu / seconds:15.2%} {(CountingStore.num_gets - gets_start) / seconds:14.1f}"
    )
    store.set(f"done{rank}", "")
    store.wait([f"done{1 - rank}"])
    del groups
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=5, help="how long to measure each row")
    parser.add_argument("--fakes", type=Path, help="the folder of the emulated driver and NCCL")
    flags = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    sides = {name: partial(torch_groups, name) for name in ("coterie", "gloo")}
    if flags.fakes:
        sides["coterie, emulated GPU"] = partial(gpu_cliques, flags.fakes.resolve(), False)
        sides["  across machines"] = partial(gpu_cliques, flags.fakes.resolve(), True)

    title = f"{flags.groups} idle groups"
    print(f"{title:22} added threads  Coterie's share of a core  store polls/s", flush=True)
    context = get_context("forkserver")
    context.set_forkserver_preload(["coterie.torch"])
    for name, make in sides.items():
        server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        with ProcessPoolExecutor(2, context) as pool:
            rows = [pool.submit(measure, make, rank, server.port, flags) for rank in range(2)]
            first, _ = (row.result() for row in rows)
        print(f"{name:22} {first}", flush=True)


if __name__ == "__main__":
    main()
