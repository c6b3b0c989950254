"""CPU jobs across emulated machines, as their launchers start them."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import coterie
from coterie import _ucx
from ranks import EXAMPLES, run_python, run_script, run_torchrun

MACHINES = Path(__file__).parents[2] / "support/machines.py"

# Runs the example, and saves the weights that it has trained.
TRAIN = """
import runpy, sys, torch
models = []
class Recorded(torch.nn.parallel.DistributedDataParallel):
    def __init__(self, network):
        super().__init__(network)
        models.append(network)
        self.register_forward_pre_hook(note_ucx)
def note_ucx(*_):
    if len(models) == 1:
        models.append("libucp" in open("/proc/self/maps").read())
torch.nn.parallel.DistributedDataParallel = Recorded
runpy.run_path(sys.argv[1], run_name="__main__")
torch.save((models[0].state_dict(), models[1]), sys.argv[2] + __import__("os").environ["RANK"])
"""

# Starts an agent on each machine, the first with one worker and the second with two.
AGENTS = """
import os, socket, subprocess, sys
has_machines = "COTERIE_TEST_NAMESPACES" in os.environ
with socket.create_server(("127.0.0.1", 0)) as server:
    port = server.getsockname()[1]
agents = []
for node in range(2):
    place = ["env", f"COTERIE_MACHINE_NAME={node}"]
    if has_machines:
        place = ["ip", "netns", "exec", f"10.77.0.{node + 1}"]
    flags = ["--nnodes=2", f"--node-rank={node}", f"--nproc-per-node={node + 1}"]
    flags += ["--master-addr=" + ("10.77.0.1" if has_machines else "127.0.0.1")]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--master-port={port}", *flags]
    agents.append(subprocess.Popen([*place, "timeout", "150", *launcher, *sys.argv[1:]]))
sys.exit(max(abs(agent.wait()) for agent in agents))
"""


def test_two_agents_train_the_weights_of_one_machine(tmp_path: Path) -> None:
    (script := tmp_path / "train.py").write_text(TRAIN)
    arguments = (script, EXAMPLES / "train_torch.py")
    variables = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    run_torchrun(*arguments, tmp_path / "one", size=3, **variables)
    agents = (sys.executable, "-c", AGENTS, *arguments, tmp_path / "two")
    run_python(MACHINES, "--count=2", *agents, **variables)
    expected, has_ucx = torch.load(tmp_path / "one0")
    assert not has_ucx
    for rank in range(3):
        weights, has_ucx = torch.load(tmp_path / f"two{rank}")
        torch.testing.assert_close(weights, expected, rtol=0, atol=0)
        assert has_ucx


@pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="Open MPI is not installed")
def test_one_call_forms_the_clique_of_mpirun() -> None:
    script = """if True:
        import coterie, numpy as np
        clique = coterie.Clique.for_job(coterie.Client(backend="host"))
        (rank,) = clique.local_ranks
        coterie.Communicator(clique, rank).all_reduce(total := np.array([rank + 1]))
        print(f"{rank} of {clique.num_ranks}: {total}\\n", end="")
    """
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    output = subprocess.check_output([*launcher, sys.executable, "-c", script], timeout=100)
    assert sorted(output.decode().splitlines()) == ["0 of 2: [3]", "1 of 2: [3]"]


def test_a_lone_process_is_a_job_of_one() -> None:
    client = coterie.Client(backend="host")
    clique = coterie.Clique.for_job(client, communication_id=7, device_ordinal=0)
    assert (clique.local_ranks, clique.num_ranks, clique.key.communication_id) == ((0,), 1, 7)
    with pytest.raises(coterie.Error, match="device_ordinal is -1"):
        coterie.Clique.for_job(client, device_ordinal=-1)


def test_the_wheel_of_ucx_is_used_unless_another_is_named(tmp_path: Path) -> None:
    (library := tmp_path / "libucx/lib/libucp.so.0").parent.mkdir(parents=True)
    library.touch()
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import coterie
        from concurrent.futures import ThreadPoolExecutor
        def join(rank):
            client = coterie.Client(backend="host", machine_name=rank, store_directory=sys.argv[1])
            return coterie.Clique(client, 2, local_ranks=[rank])
        try:
            list(ThreadPoolExecutor(2).map(join, range(2)))
        except coterie.Error as error:
            print(error)
    """
    assert str(library) in run_script(script, tmp_path, COTERIE_UCX_LIBRARY="")
    assert "/no/ucx" in run_script(script, tmp_path, COTERIE_UCX_LIBRARY="/no/ucx")
    assert not _ucx.is_usable(str(library))


def test_a_finished_send_outlasts_its_senders_exit_and_a_pause(tmp_path: Path) -> None:
    script = """if True:
        import os, signal, sys, threading
        import coterie, numpy as np
        rank = int(sys.argv[1])
        client = coterie.Client(backend="host", machine_name=rank, store_directory=sys.argv[2])
        comm = coterie.Communicator(coterie.Clique(client, 2, local_ranks=[rank]), rank)
        comm.barrier().wait()
        data = np.full(500_000, rank + 1, np.uint8)
        if rank == 0:
            sys.stdin.readline()
            comm.send(data, 1).wait()
        else:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGSTOP)).start()
            comm.recv(data, 0).wait()
        assert (data == 1).all()
    """
    sender, receiver = ranks = [
        subprocess.Popen([sys.executable, "-c", script, rank, tmp_path], stdin=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        assert os.WIFSTOPPED(os.waitpid(receiver.pid, os.WUNTRACED)[1])
        with suppress(subprocess.TimeoutExpired):
            sender.communicate(b"\n", timeout=3)
        receiver.send_signal(signal.SIGCONT)
        assert [each.wait(60) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()
            each.stdin.close()
