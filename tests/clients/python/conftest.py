import os

import pytest

import coterie

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
pytest.register_assert_rewrite("ranks")


def pytest_configure(config):
    for marker in (
        "gpu_quick: a selection that covers the adapters on a real GPU in about 100 s",
        "quick_on_gpu(**parameters): gives gpu_quick to the cases on a GPU with these parameters",
    ):
        config.addinivalue_line("markers", marker)


def pytest_itemcollected(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if "cpu" not in (given.get("device"), given.get("platform")):
        for marker in list(item.iter_markers("quick_on_gpu")):
            if all(given[name] == value for name, value in marker.kwargs.items()):
                item.add_marker("gpu_quick")


def need_gpu(is_there, framework):
    if not is_there:
        (pytest.fail if os.environ.get("COTERIE_TEST_GPU") else pytest.skip)(
            f"{framework} has no GPU"
        )


@pytest.fixture(params=["cpu", "cuda"])
def platform(request):
    import jax

    need_gpu(request.param == "cpu" or jax.default_backend() == "gpu", "JAX")
    return request.param


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    need_gpu(request.param == "cpu" or torch.cuda.is_available(), "torch")
    return request.param


@pytest.fixture
def client():
    return coterie.Client(backend="host", timeout="60s")


@pytest.fixture
def clique(client):
    from ranks import N

    return coterie.Clique(client, N)


@pytest.fixture
def alone(client):
    return coterie.Communicator(coterie.Clique(client, 1))
