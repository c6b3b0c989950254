"""Measures the GPU memory that each further group takes, with Coterie and with NCCL.

It needs the package coterie, torch for CUDA, and a GPU that nothing else uses. Two processes
make groups that each run one small all-reduce. It prints a JSON line for each setting and
library, with MiB for each rank: of a group, and what one large all-reduce adds to it.

With two GPUs there is one setting, in which both libraries have their defaults. With one:

  machines    Both libraries take the processes for two machines, and use torch's NCCL.
  one_gpu     Coterie's default. An NCCL that refuses to share a GPU has no figure of its own here.
  multi_rank  Both use the NCCL that --nccl names, with NCCL_MULTI_RANK_GPU_ENABLE=1.
"""

import argparse
import ctypes
import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing import set_forkserver_preload

import torch
import torch.distributed as dist

import coterie.torch  # noqa: F401

NUM_RANKS = 2
SMALL_COUNT = 1000
LARGE_COUNT = 4 << 20

# A new group, as the function that sums a tensor over it.
AllReduce = Callable[[torch.Tensor], object]


def make_torch_group(backend: str) -> AllReduce:
    return partial(dist.all_reduce, group=dist.new_group(backend=backend))


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


def make_nccl_group(path: str) -> AllReduce:
    """Calls an NCCL other than torch's own, which only its C interface can reach."""
    nccl = ctypes.CDLL(path)

    def call(name: str, *arguments: object) -> None:
        if result := getattr(nccl, name)(*arguments):
            raise RuntimeError(f"{name} gave the error {result}; run with NCCL_DEBUG=WARN")

    own_id, comm = UniqueId(), ctypes.c_void_p()
    if dist.get_rank() == 0:
        call("ncclGetUniqueId", ctypes.byref(own_id))
    ids = [bytes(own_id)]
    dist.broadcast_object_list(ids)
    shared_id = UniqueId.from_buffer_copy(ids[0])
    call("ncclCommInitRank", ctypes.byref(comm), NUM_RANKS, shared_id, dist.get_rank())

    def all_reduce(tensor: torch.Tensor) -> None:
        data, count = ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.numel())
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        nccl_float32, nccl_sum = 7, 0
        call("ncclAllReduce", data, data, count, nccl_float32, nccl_sum, comm, stream)

    return all_reduce


def used_mib() -> float:
    """The memory in use for each rank of this rank's GPU, read while all ranks are idle."""
    torch.cuda.synchronize()
    dist.barrier()
    free, total = torch.cuda.mem_get_info()
    dist.barrier()
    num_sharers = NUM_RANKS if torch.cuda.device_count() == 1 else 1
    return (total - free) / 2**20 / num_sharers


def check_sum(all_reduce: AllReduce, tensor: torch.Tensor) -> None:
    tensor.fill_(dist.get_rank() + 1)
    all_reduce(tensor)
    if not (tensor.cpu() == sum(range(NUM_RANKS + 1))).all():
        raise RuntimeError(f"a sum of {tensor.numel()} elements is wrong")


def measure(make_group: Callable[[], AllReduce], num_groups: int) -> dict[str, float]:
    large = torch.empty(LARGE_COUNT, device="cuda")
    small = large[:SMALL_COUNT]
    # The first group also loads the library's kernels, and is not counted.
    groups = [make_group()]
    check_sum(groups[0], small)
    check_sum(groups[0], large)
    start = used_mib()
    for _ in range(num_groups):
        groups.append(make_group())
        check_sum(groups[-1], small)
    after_small = used_mib()
    check_sum(groups[-1], large)
    return {
        "group_mib": round((after_small - start) / num_groups, 1),
        "large_call_mib": round(used_mib() - after_small, 1),
    }


def run(rank: int, setting: str, folder: str, args: argparse.Namespace) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    for name in ("COTERIE_NCCL_LIBRARY", "NCCL_MULTI_RANK_GPU_ENABLE"):
        os.environ.pop(name, None)
    libraries = {name: partial(make_torch_group, name) for name in ("coterie", "nccl")}
    if setting == "machines":
        os.environ.update(NCCL_HOSTID=f"rank{rank}", COTERIE_MACHINE_NAME=f"rank{rank}")
    elif setting == "one_gpu":
        del libraries["nccl"]
    elif setting == "multi_rank":
        os.environ.update(COTERIE_NCCL_LIBRARY=args.nccl, NCCL_MULTI_RANK_GPU_ENABLE="1")
        libraries["nccl"] = partial(make_nccl_group, args.nccl)

    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=NUM_RANKS, rank=rank)
    for library, make_group in libraries.items():
        row = {"setting": setting, "library": library, **measure(make_group, args.groups)}
        if rank == 0:
            print(json.dumps(row), flush=True)
    dist.barrier()
    # Destroying the groups would take as long as making them.
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--groups", type=int, default=3, help="how many to count (default: 3)")
    parser.add_argument(
        "--nccl",
        default=os.environ.get("COTERIE_NCCL_LIBRARY"),
        help="a libnccl.so.2 whose ranks can share a GPU (default: $COTERIE_NCCL_LIBRARY)",
    )
    args = parser.parse_args()
    if args.groups < 1:
        parser.error("--groups must be positive")
    if torch.cuda.device_count() == 0:
        parser.error("torch has no GPU")
    if torch.cuda.device_count() > 1:
        settings = ["separate_gpus"]
    else:
        settings = ["machines", "one_gpu", *(["multi_rank"] if args.nccl else [])]

    # NCCL reads its settings once, so each setting has processes of its own.
    set_forkserver_preload(["torch"])
    for setting in settings:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(
                run, (setting, folder, args), NUM_RANKS, start_method="forkserver"
            )


if __name__ == "__main__":
    main()
