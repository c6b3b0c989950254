from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import coterie.torch

HAS_BACKEND = torch.__version__ >= (2, 14)
needs_backend = pytest.mark.skipif(not HAS_BACKEND, reason="this torch has no Backend in Python")


def join(rank, device="cpu", seconds=120, backend="coterie", **arguments):
    if device == "cuda":
        torch.cuda.set_device(rank.index % torch.cuda.device_count())
    dist.init_process_group(
        backend,
        init_method=f"file://{rank.folder}/store",
        rank=rank.index,
        world_size=rank.size,
        timeout=timedelta(seconds=seconds),
        **arguments,
    )


def failure_of(function, *arguments, **keywords):
    with pytest.raises(coterie.torch.Error) as caught:
        function(*arguments, **keywords)
    assert isinstance(caught.value, dist.DistBackendError)
    return caught.value
