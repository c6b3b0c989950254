"""What Coterie does to torch's stores."""

import socket

import pytest
import torch.distributed as dist

from coterie.torch._config import _Store
from ranks import form_clique


@pytest.fixture(params=["hash", "file", "tcp"])
def torch_store(request, tmp_path):
    if request.param == "hash":
        return dist.HashStore()
    if request.param == "file":
        return dist.FileStore(str(tmp_path / "store"))
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    return dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())


def test_reading_one_of_torchs_stores_writes_nothing(torch_store):
    store = _Store(torch_store)
    assert store.try_get("key") is None
    assert not torch_store.check(["key"])
    store.put("key", b"\0first\xff")
    store.put("key", b"second")
    assert store.try_get("key") == b"\0first\xff"
    store.delete_key("key")
    assert store.try_get("key") is None


def test_a_clique_leaves_few_keys_in_one_of_torchs_stores(torch_store):
    before = torch_store.num_keys()
    form_clique([_Store(dist.PrefixStore("group", torch_store))] * 5)
    assert torch_store.num_keys() - before <= 3


def test_groups_have_only_the_shared_keys_in_common(torch_store):
    first, second = (
        _Store(dist.PrefixStore("gpu", dist.PrefixStore(group, torch_store))) for group in "ab"
    )
    for key in ("coterie/own", "coterie/shared/key"):
        first.put(key, b"value")
    assert second.try_get("coterie/own") is None
    assert second.try_get("coterie/shared/key") == b"value"
