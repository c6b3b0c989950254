"""Compares Coterie with XLA's own collectives, in a sharded jit on CPUs. It prints JSON lines.

    python versus_jax.py RANKS

The ranks are first processes, among which XLA uses Gloo, and then the devices of one process.
"""

import json
import multiprocessing
import os
import socket
import statistics
import sys
import time

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import coterie.jax

BATCHES = 15
SIZES = [1 << shift for shift in range(10, 25, 2)]


def compile_sums(arrays, whole):
    """Each device has one row, so the sum of the rows is an all-reduce."""
    total = jax.jit(lambda x: x.sum(0), out_shardings=whole)
    return [total.lower(array).compile() for array in arrays]


def time_batch(program, array, calls):
    start = time.perf_counter()
    for _ in range(calls):
        program(array).block_until_ready()
    return (time.perf_counter() - start) / calls * 1e6


def compare(op, baseline):
    mesh = Mesh(np.array(jax.devices()), "ranks")
    rows, whole = (NamedSharding(mesh, spec) for spec in (PartitionSpec("ranks"), PartitionSpec()))
    inputs = [np.arange(mesh.size * size // 4, dtype=np.float32) % 1021 for size in SIZES]
    inputs = [x.reshape(mesh.size, -1) for x in inputs]
    arrays = [jax.make_array_from_callback(x.shape, rows, x.__getitem__) for x in inputs]
    coterie.jax.install()
    sides = {"coterie": compile_sums(arrays, whole)}
    coterie.jax.uninstall()
    sides[baseline] = compile_sums(arrays, whole)

    for index, (size, x, array) in enumerate(zip(SIZES, inputs, arrays, strict=True)):
        for library, programs in sides.items():
            before = coterie.jax.num_calls()
            for shard in programs[index](array).addressable_shards:
                np.testing.assert_array_equal(shard.data, x.sum(0))
            assert (coterie.jax.num_calls() > before) == (library == "coterie")

        # The sides take turns. A time is the slowest rank's median, and includes JAX's dispatch.
        times = {library: [] for library in sides}
        for _ in range(BATCHES):
            for library, programs in sides.items():
                time_batch(programs[index], array, 2)  # This lines the ranks up.
                calls = max(4, min(100, (32 << 20) // size))
                times[library].append(time_batch(programs[index], array, calls))
        for library, batches in times.items():
            slowest = multihost_utils.process_allgather(np.float32(statistics.median(batches)))
            row = {"op": op, "dtype": "f32", "ranks": mesh.size, "bytes": size}
            row |= {"buffers": "ordinary", "library": library, "detail": library}
            if jax.process_index() == 0:
                print(json.dumps({**row, "time_us": float(slowest.max())}), file=OUTPUT, flush=True)


def run_process(rank, num_ranks, port):
    jax.config.update("jax_num_cpu_devices", 1)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, num_ranks, rank, coordinator_bind_address=address)
    compare("all_reduce_of_processes", "gloo")
    jax.distributed.shutdown()


def run_devices(num_ranks):
    jax.config.update("jax_num_cpu_devices", num_ranks)
    compare("all_reduce_of_devices", "xla")


def run(function, *arguments):
    global OUTPUT  # noqa: PLW0603
    # Gloo prints to the standard output.
    OUTPUT = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jax.config.update("jax_platforms", "cpu")
    function(*arguments)


def run_all(jobs):
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=run, args=job, daemon=True) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        if process.exitcode != 0:
            sys.exit("a rank has failed")


if __name__ == "__main__":
    ranks = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    run_all([(run_process, rank, ranks, free_port) for rank in range(ranks)])
    run_all([(run_devices, ranks)])
