"""Python stores, and JAX's: their optional methods, the keys left in them, and stalls."""

import threading
from pathlib import Path

import pytest

import coterie
from ranks import form_clique, run_script


class PlainStore(dict):
    put, try_get = dict.setdefault, dict.get


class FullStore(PlainStore):
    def __init__(self):
        self.changed = threading.Condition()
        self.timeouts = []

    def put(self, key, value):
        with self.changed:
            self.setdefault(key, value)
            self.changed.notify_all()

    def blocking_get(self, key, timeout):
        self.timeouts.append(timeout)
        with self.changed:
            return self.changed.wait_for(lambda: self.get(key), timeout)

    def delete_key(self, key):
        self.pop(key, None)


def test_a_store_needs_neither_optional_method():
    store = PlainStore()
    form_clique([store] * 3)
    assert len(store) > 4


def test_a_store_that_can_wait_and_delete_is_asked_to():
    store = FullStore()
    form_clique([store] * 3)
    assert len(store) <= 3
    assert 0 < min(store.timeouts) <= max(store.timeouts) <= 1
    client = coterie.Client(backend="host", store=store, timeout="300ms")
    with pytest.raises(coterie.Error) as caught:
        coterie.Clique(client, 2, local_ranks=[0])
    assert caught.value.ranks_at_fault == (1,)


def test_an_error_in_delete_is_no_failure():
    class Store(PlainStore):
        def delete_key(self, key):
            raise NotImplementedError

    form_clique([Store()] * 2)


@pytest.mark.parametrize("ending", ["", "resume.set()", "atexit.register(resume.set)"])
def test_creation_keeps_its_deadline_though_the_store_has_stalled(ending):
    script = f"""
        import atexit, coterie, gc, threading
        resume = threading.Event()
        class Stalled:
            def try_get(self, key, value=None):
                resume.wait()
            put = try_get
        client = coterie.Client(backend="host", store=Stalled(), timeout="10ms")
        try:
            coterie.Clique(client, 2, local_ranks=[0])
        except coterie.Error as error:
            print(error.code.name, error)
        client.close()
        del client
        gc.collect()
        {ending}
    """
    output = run_script(script)
    assert output.startswith("DEADLINE_EXCEEDED")
    assert "the store has stalled" in output


def test_jaxs_store_is_left_with_few_keys_and_few_waits():
    script = """
        import socket, sys, jax
        sys.path.append(sys.argv[1])
        from unittest.mock import Mock
        from jax._src import distributed
        from coterie.jax._runtime import _CoordinatorStore
        from ranks import form_clique
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
        jax.distributed.initialize(address, 1, 0, coordinator_bind_address=address)
        service = Mock(wraps=distributed.global_state.client)
        store = _CoordinatorStore(service)
        assert [store.blocking_get("late", 0.001) for _ in range(3)] == [None] * 3
        store.put("late", b"value")
        assert store.blocking_get("late", 0.001) == b"value"
        assert service.blocking_key_value_get_bytes.call_count == 1
        form_clique([store] * 3)
        print(len(service.key_value_dir_get_bytes("coterie")))
    """
    assert 2 <= int(run_script(script, Path(__file__).parent)) <= 3
