"""PyTorch and JAX on their own NCCL backends, under the package's `coterie exec`."""

import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import need_gpu

PROGRAMS = Path(__file__).parents[1] / "nccl"
EXEC = [sys.executable, "-m", "coterie", "exec", "--"]


def run_two_ranks(script: str, *arguments: str) -> list[subprocess.CompletedProcess[str]]:
    """No launcher starts them, since it would end the second rank when the first one dies."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = {
        **os.environ,
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "NCCL_SOCKET_IFNAME": "lo",
        "COTERIE_LOG_LEVEL": "info",
        "COTERIE_TIMEOUT": "60s",
        # After an error, torch's watchdog sleeps four times as long before it acts.
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "100",
    }

    def run(rank: int) -> subprocess.CompletedProcess[str]:
        words = [*EXEC, sys.executable, PROGRAMS / script, *arguments]
        env = {**variables, "RANK": str(rank)}
        return subprocess.run(
            words, env=env, capture_output=True, text=True, timeout=120, check=False
        )

    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, range(2)))


def check_all_calls_were_served(script: str, closing_line: str) -> None:
    for outcome in run_two_ranks(script):
        assert outcome.returncode == 0, outcome.stderr
        assert closing_line in outcome.stdout
        served = r"[1-9]\d* calls went through Coterie, and 0 straight"
        assert re.search(served, outcome.stderr), outcome.stderr


@pytest.fixture
def torch_gpu() -> None:
    import torch

    need_gpu(torch.cuda.is_available(), "torch")


def test_torch_reaches_the_weights_of_one_process(torch_gpu: None) -> None:
    check_all_calls_were_served("train_on_nccl.py", "the weights are right")


def test_torch_names_a_killed_rank(torch_gpu: None) -> None:
    survivor, killed = run_two_ranks("train_on_nccl.py", "kill")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert survivor.returncode != 0
    # This form of the message is the one that torch itself reports.
    assert "Coterie: the process of rank 1 has died" in survivor.stderr, survivor.stderr


def test_jax_gives_right_results() -> None:
    import jax

    need_gpu(jax.default_backend() == "gpu", "JAX")
    check_all_calls_were_served("shard_on_nccl.py", "the results are right")
