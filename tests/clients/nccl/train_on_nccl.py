"""Trains with DDP and with FSDP2 on the backend "nccl", and knows nothing of Coterie.

Each must reach the weights of one process that trains on all the data. With the argument
`kill`, rank 1 is killed in the middle instead.
"""

import os
import signal
import sys
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NUM_STEPS = 4


def train(wrap: Callable[[torch.nn.Module], torch.nn.Module], rows: slice) -> list[torch.Tensor]:
    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4)]
    model = wrap(torch.nn.Sequential(*layers).double().cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, batch in enumerate(torch.randn(NUM_STEPS, 8 * SIZE, 20).double().cuda()):
        if sys.argv[1:] == ["kill"] and (RANK, step) == (1, 2):
            torch.cuda.synchronize()
            os.kill(os.getpid(), signal.SIGKILL)
        optimizer.zero_grad()
        (model(batch[rows, :16]) - batch[rows, 16:]).square().mean().backward()
        optimizer.step()
    return [parameter.detach() for parameter in model.parameters()]


def main() -> None:
    device = torch.device("cuda", RANK % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    own_rows = slice(8 * RANK, 8 * (RANK + 1))
    replicated = train(DistributedDataParallel, own_rows)
    sharded = [weights.full_tensor() for weights in train(fully_shard, own_rows)]
    expected = train(lambda model: model, slice(None))
    for found in (replicated, sharded):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)

    # With `device_id`, torch splits this group from the first.
    group = dist.new_group(range(SIZE))
    values = torch.full((3,), RANK + 1.0, device=device)
    dist.all_reduce(values, dist._make_nccl_premul_sum(0.5), group)
    assert values.tolist() == [SIZE * (SIZE + 1) / 4] * 3
    dist.destroy_process_group()
    print("the weights are right")


if __name__ == "__main__":
    main()
