"""Measures what making a process group asks of torch's TCPStore, for Coterie and for Gloo.

Each rank is a process, and the store has a process of its own. `./dev bench scale` runs it.
"""

import argparse
import os
import socket
import statistics
import time
from collections.abc import Callable
from datetime import timedelta
from multiprocessing import get_context
from typing import Any

import torch.distributed as dist

from coterie.torch._config import _Store

# The backend `host` takes no more.
MOST_RANKS = 64
BYTES_PER_RANK = 150 << 20
NUM_GROUPS = 3
TIMEOUT = timedelta(minutes=5)

forking = get_context("fork")
request_times: list[float] = []


def counted(method: Callable[..., object]) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        request_times.append(time.monotonic())
        return method(*arguments)

    return call


def serve(listener: socket.socket) -> None:
    port = listener.getsockname()[1]
    server = dist.TCPStore(
        "127.0.0.1",
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )
    while server:
        time.sleep(60)


def make_group(backend: str) -> None:
    dist.barrier(dist.new_group(backend=backend, timeout=TIMEOUT))


def run_rank(rank: int, size: int, port: int, together: Any, results: Any) -> None:
    store = dist.TCPStore("127.0.0.1", port, timeout=TIMEOUT)
    dist.init_process_group("coterie", store=store, rank=rank, world_size=size)
    dist.barrier()
    # Each of these is one request to the server.
    for name in ("put", "try_get", "delete_key"):
        setattr(_Store, name, counted(getattr(_Store, name)))

    row = {}
    for backend in ("coterie", "gloo"):
        times = []
        together.wait()
        keys_before = store.num_keys()
        for _ in range(NUM_GROUPS):
            together.wait()
            start = time.monotonic()
            make_group(backend)
            together.wait()
            times.append(time.monotonic() - start)
        row[backend] = statistics.median(times), (store.num_keys() - keys_before) / NUM_GROUPS
    requests = len(request_times) / NUM_GROUPS

    together.wait()
    start = time.monotonic()
    if rank == size - 1:
        time.sleep(4.5)
    make_group("coterie")
    rate = sum(1 <= moment - start < 4 for moment in request_times) / 3
    results.put((row, requests, rate))
    together.wait()
    # A forked process skips the exit handlers, which the other ranks would take for its death.
    dist.destroy_process_group()


def measure(size: int) -> None:
    together, results = forking.Barrier(size, timeout=TIMEOUT.total_seconds()), forking.Queue()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = forking.Process(target=serve, args=(listener,), daemon=True)
        server.start()
        shared = size, listener.getsockname()[1], together, results
    ranks = [
        forking.Process(target=run_rank, args=(rank, *shared), daemon=True) for rank in range(size)
    ]
    for process in ranks:
        process.start()
    rows, requests, rates = zip(
        *(results.get(timeout=TIMEOUT.total_seconds()) for _ in ranks), strict=True
    )
    for process in ranks:
        process.join()
    server.terminate()
    (ours, our_keys), (gloos, gloos_keys) = rows[0]["coterie"], rows[0]["gloo"]
    print(
        f"{size:5} {ours * 1e3:8.1f} {gloos * 1e3:10.1f} {statistics.mean(requests):9.1f}"
        f" {max(rates):18.1f} {our_keys:5.1f} {gloos_keys:12.1f}",
        flush=True,
    )


def main() -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    most = max(2, min(MOST_RANKS, memory // 2 // BYTES_PER_RANK))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ranks", type=int, nargs="*", default=sorted({2, min(8, most), most}))
    sizes = parser.parse_args().ranks
    if not all(2 <= size <= MOST_RANKS for size in sizes):
        parser.error(f"a group of processes has 2 to {MOST_RANKS} ranks")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print("A new group and its first barrier, through torch's TCPStore. Requests are a rank's.")
    print("ranks       ms  Gloo's ms  requests  a second, waiting  keys  Gloo's keys", flush=True)
    for size in sizes:
        measure(size)


if __name__ == "__main__":
    main()
