"""Checks the machine's GPUs and NCCL, and gives each run the variables that they need."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpu_quick.binaries import Binaries
from gpu_quick.selection import Kind, Run
from shell import DevError, output_of

# No run has more ranks in a communicator of NCCL.
_MOST_NCCL_RANKS = 3
_FIRST_NCCL_THAT_SHARES = (2, 32)
_ON_ONE_MACHINE = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    # Ranks whose streams share a hardware queue would wait for each other.
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",
}
# All the ranks' blocks must be resident at once.
_ON_A_SHARED_GPU = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_MAX_CTAS": "8"}


@dataclass(frozen=True)
class Machine:
    gpus: list[str]
    # Such as "NCCL 2.32.3 from /usr/lib/libnccl.so.2", or why there is none.
    nccl: str

    @property
    def ranks_share_gpus(self) -> bool:
        return len(self.gpus) < _MOST_NCCL_RANKS

    def describe(self) -> str:
        lines = [f"{len(self.gpus)} x {self.gpus[0]}; {self.nccl}"]
        version = re.match(r"NCCL (\d+)\.(\d+)", self.nccl)
        is_old = version and (int(version[1]), int(version[2])) < _FIRST_NCCL_THAT_SHARES
        if is_old and self.ranks_share_gpus:
            lines += ["Ranks that share a GPU need NCCL 2.32. Name it with COTERIE_NCCL_LIBRARY."]
        return "\n".join(lines)


def survey(binaries: Binaries) -> Machine:
    """Fails without a GPU, where every case would skip."""
    plugin = {"COTERIE_PLUGIN": str(binaries.plugin)}
    try:
        info = json.loads(output_of([binaries.command, "info", "--json"], env=plugin))
    except OSError as error:
        raise DevError(f"cannot start {binaries.command}: {error.strerror}") from error
    found = {each["name"]: each for each in info["capabilities"]}
    if not found["backend.peer"]["available"]:
        raise DevError(f"the suite gpu-quick needs a GPU: {found['backend.peer']['detail']}")
    gpus = [each["detail"] for name, each in found.items() if name.startswith("device.")]
    return Machine(gpus, found["library.nccl"]["detail"])


def environment(
    run: Run, machine: Machine, binaries: Binaries, inherited: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """The whole environment of a run. The user's settings of CUDA and NCCL win."""
    own = {"COTERIE_PLUGIN": str(binaries.plugin), **run.variables}
    if run.uses_drop_in:
        own["LD_PRELOAD"] = str(binaries.drop_in)
    if run.kind is not Kind.PYTEST:
        sharing = _ON_A_SHARED_GPU if machine.ranks_share_gpus else {}
        return {**_ON_ONE_MACHINE, **sharing, **inherited, **own}
    # The frameworks bring their own NCCL. Their ranks are processes, and many of those with
    # 32 hardware queues each run the GPU out of memory.
    kept = {name: value for name, value in inherited.items() if name != "COTERIE_NCCL_LIBRARY"}
    folders = filter(None, [str(binaries.python_path), inherited.get("PYTHONPATH")])
    return {**kept, **own, "PYTHONPATH": os.pathsep.join(folders), "PYTHONUNBUFFERED": "1"}
