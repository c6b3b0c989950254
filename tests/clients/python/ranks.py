"""Runs a test's body in a process or a thread for each rank."""

import faulthandler
import functools
import importlib
import inspect
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import coterie

# The size of the fixture `clique`.
N = 3
DEADLINE_SECONDS = 200
EXAMPLES = Path(__file__).parents[3] / "clients/examples"

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["coterie.torch", "torch._dynamo", "torch.distributed.fsdp", "pytest"]
)


@dataclass
class Rank:
    index: int
    size: int
    folder: Path

    def tell_to_die(self):
        (self.folder / "die").touch()

    def die_when_told(self, index):
        """That rank is killed a moment after `tell_to_die`, when the others wait for it."""
        if self.index == index:
            while not (self.folder / "die").exists():
                time.sleep(0.01)
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)

    def let_nccl_share_the_gpu(self):
        """NCCL lets processes share a GPU if it takes them for separate machines."""
        os.environ.update(NCCL_HOSTID=str(self.index), NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")


def _run(module, name, rank, arguments, num_survivors):
    stacks = (rank.folder / f"stacks{rank.index}").open("w")
    faulthandler.enable(stacks)
    faulthandler.register(signal.SIGUSR2, stacks)
    try:
        getattr(importlib.import_module(module), name).body(rank, **arguments)
    except BaseException:
        (rank.folder / f"failure{rank.index}").write_text(traceback.format_exc())
        raise
    (rank.folder / f"done{rank.index}").touch()
    # These processes end without exit handlers, which the others would take for a death.
    while len(list(rank.folder.glob("done*"))) < num_survivors:
        time.sleep(0.01)


def on_ranks(size, killed=(), seconds=DEADLINE_SECONDS):
    """The body takes a Rank first. Those in `killed` must die, and the others must not."""

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            # Processes take turns on a GPU, so each one more is slow.
            count = 2 if arguments.get("device") == "cuda" and not killed else size
            with tempfile.TemporaryDirectory() as name:
                ranks = [Rank(index, count, Path(name)) for index in range(count)]
                codes = _join(
                    [_start(body, rank, arguments, count - len(killed)) for rank in ranks],
                    Path(name),
                    seconds,
                )
                failures = sorted(Path(name).glob("failure*"))
                if failures or codes != [-9 if index in killed else 0 for index in range(count)]:
                    files = [*failures, *sorted(Path(name).glob("stacks*"))]
                    reports = "".join(f"\n{f.name}: {f.read_text()}" for f in files)
                    pytest.fail(f"the exit codes are {codes}{reports}", pytrace=False)
                assert len(list(Path(name).glob("done*"))) == count - len(killed)

        signature = inspect.signature(body)
        test.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        test.body = body
        return test

    return decorate


def _start(body, *arguments):
    process = _processes.Process(target=_run, args=(body.__module__, body.__name__, *arguments))
    process.start()
    return process


def _join(processes, folder, seconds):
    give_up = time.monotonic() + seconds
    while any(process.is_alive() for process in processes) and time.monotonic() < give_up:
        has_crashed = any(process.exitcode not in (None, 0, -9) for process in processes)
        if has_crashed or any(folder.glob("failure*")):
            give_up = min(give_up, time.monotonic() + 1)
        time.sleep(0.01)
    codes = [process.exitcode for process in processes]
    for process in processes:
        if process.is_alive():
            # The process prints its threads' stacks.
            os.kill(process.pid, signal.SIGUSR2)
            process.join(0.3)
        process.kill()
    return codes


def run_python(*arguments, **variables):
    """Gives what it printed. It must succeed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def form_clique(stores):
    """Each rank is a thread with a client of its own, on its entry of `stores`."""

    def join(rank):
        client = coterie.Client(backend="host", store=stores[rank])
        return coterie.Clique(client, len(stores), local_ranks=[rank])

    with ThreadPoolExecutor(len(stores)) as pool:
        return list(pool.map(join, range(len(stores))))


def on_each(clique, body):
    with ThreadPoolExecutor(clique.num_ranks) as pool:
        return list(
            pool.map(lambda rank: body(coterie.Communicator(clique, rank)), clique.local_ranks)
        )


def data(rank, size=2 * N):
    return np.arange(size, dtype=np.float32) + 10 * rank


def run_script(text, *arguments, **variables):
    return run_python("-c", textwrap.dedent(text), *arguments, **variables)


def run_torchrun(*arguments, size=2, **variables):
    with socket.create_server(("127.0.0.1", 0)) as server:
        rendezvous = ["--master-addr=127.0.0.1", f"--master-port={server.getsockname()[1]}"]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={size}", *rendezvous]
    return run_python(*launcher, *arguments, **variables)
