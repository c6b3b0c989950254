"""Many idle groups cost a few threads and one poll of the store, and still hear of failures."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import coterie
from coterie.torch._config import _Store
from cuda_driver import use_emulated_gpu
from ranks import on_ranks
from torch_world import join


def eventually(holds):
    give_up = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)


def count_own_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            names.append((task / "comm").read_text())
    return sum(name.startswith("coterie-") for name in names)


def has_failed(clique, message):
    try:
        clique.check_health()
    except coterie.Error as error:
        if message in str(error):
            return True
        raise
    return False


def meet(rank, name):
    (rank.folder / f"{name}{rank.index}").touch()
    eventually(lambda: len(list(rank.folder.glob(f"{name}*"))) == rank.size)


@on_ranks(2)
def test_idle_torch_groups_share_a_few_threads(rank):
    join(rank)
    groups = [dist.new_group() for _ in range(30)]
    for group in groups:
        tensor = torch.ones(4)
        dist.all_reduce(tensor, group=group)
        dist.all_reduce(tensor, group=group, async_op=True).get_future().wait()
        (dist.send, dist.recv)[rank.index](tensor, 1 - rank.index, group)
    eventually(lambda: 0 < count_own_threads() <= 12)
    dist.all_reduce(tensor, group=groups[0], async_op=True).wait()
    assert tensor.tolist() == [8] * 4


class CountingStore(_Store):
    num_gets = 0

    def try_get(self, key):
        CountingStore.num_gets += 1
        return super().try_get(key)


@pytest.mark.skipif("COTERIE_TEST_FAKES" not in os.environ, reason="it needs the emulated GPU")
@on_ranks(2)
def test_idle_groups_across_machines_share_one_poll_of_torchs_store(rank):
    use_emulated_gpu()
    root = dist.FileStore(str(rank.folder / "store"))
    cliques = []
    for index in range(14):
        store = CountingStore(dist.PrefixStore("gpu", dist.PrefixStore(str(index), root)))
        client = coterie.Client(backend="nccl", store=store, machine_name=rank.index)
        key = coterie.CliqueKey([0, 1])
        cliques.append(coterie.Clique(client, key, local_ranks=[rank.index], device_ordinals=[0]))

    def is_quiet():
        start, before = time.monotonic(), CountingStore.num_gets
        time.sleep(1)
        return 0 < CountingStore.num_gets - before <= 4 * (time.monotonic() - start)

    eventually(is_quiet)
    meet(rank, "quiet")
    if rank.index == 0:
        cliques[-1].cancel()
    eventually(lambda: has_failed(cliques[-1], "rank 0 cancelled"))
    for clique in cliques[:-1]:
        clique.check_health()
