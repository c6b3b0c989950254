"""Where and when the failure of a GPU's call is raised, on the emulated driver."""

import ctypes
import logging
import os
import queue
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import methodcaller
from pathlib import Path

import pytest

import coterie
from coterie import Code, _failures
from cuda_driver import GpuRank, enter_context, use_emulated_gpu
from ranks import on_ranks

pytestmark = pytest.mark.skipif(
    "COTERIE_TEST_FAKES" not in os.environ, reason="the emulated GPU was not built"
)


def lonely_rank(**options):
    """Rank 0 of two. The other makes no call, so this one's calls wait until they fail."""
    os.environ["FAKE_CUDA_DEVICES"] = "2"
    use_emulated_gpu()
    return GpuRank(coterie.Clique(coterie.Client(backend="peer", timeout="60s", **options), 2), 0)


def cancel_soon(clique):
    timer = threading.Timer(0.1, clique.cancel)
    timer.daemon = True
    timer.start()


def fail(gpu):
    gpu.all_reduce()
    cancel_soon(gpu.clique)


def nothing_more_is_raised():
    time.sleep(0.15)
    assert not _failures._pending


def tensor_of(gpu):
    """Its operators wait for the stream in C. Python checks for no signal after an operator."""
    wait = staticmethod(gpu.waiter())
    return type("Tensor", (), {"__bool__": wait, "__getitem__": wait, "item": wait})()


def read_by_call(tensor, went_on):
    went_on[0] = tensor.item()


def read_by_index(tensor, went_on):
    went_on[0] = tensor[0]


def read_by_test(tensor, went_on):
    if not tensor:
        went_on[0] = True


def read_under_a_lock(tensor, went_on):
    lock = threading.Lock()

    def read():
        with lock:
            return tensor[0]

    try:
        went_on[0] = read()
    finally:
        assert not lock.locked()


def read_in_a_returned_call(tensor, went_on):
    def read():
        try:
            return tensor.item()
        except coterie.Error as error:
            return error

    try:
        caught = read()
    except coterie.Error:
        pytest.fail("the exception has missed its handler")
    raise caught


def read_in_a_finalizer(tensor, went_on):
    class Saver:
        def __del__(self):
            went_on[0] = tensor.item()

    Saver()
    went_on[0] = True


def read_in_a_ctypes_callback(tensor, went_on):
    ctypes.CFUNCTYPE(None)(lambda: read_by_call(tensor, went_on))()
    went_on[0] = True


def read_in_a_log_message(tensor, went_on):
    logging.error("loss %s", type("Loss", (), {"__str__": lambda _: str(tensor.item())})())
    went_on[0] = True


def read_nothing_and_stay_busy(tensor, went_on):
    give_up = time.monotonic() + 30
    while time.monotonic() < give_up:
        sorted(range(100))


READS = [function for name, function in list(globals().items()) if name.startswith("read_")]


@pytest.mark.parametrize("thread", ["main", "another"])
@on_ranks(1)
def test_no_statement_goes_on_and_one_exception_comes(rank, thread):
    def try_each():
        for read in READS:
            if (read, thread, sys.version_info[1]) == (read_in_a_returned_call, "another", 11):
                continue  # docs/python.md gives this limit.
            gpu, went_on = lonely_rank(), {}
            tensor = tensor_of(gpu)
            with pytest.raises(coterie.Error) as caught:
                fail(gpu)
                read(tensor, went_on)
            assert (caught.value.code, went_on) == (Code.CANCELLED, {}), read.__name__
        nothing_more_is_raised()

    try_each() if thread == "main" else ThreadPoolExecutor(1).submit(try_each).result()


@on_ranks(1)
def test_ranks_that_are_threads_each_get_one_exception_and_regroup(rank):
    use_emulated_gpu()
    clique = coterie.Clique(coterie.Client(backend="peer", timeout="60s"), 2)
    gpus = [GpuRank(clique, index) for index in range(2)]
    regrouped = []
    everyone = threading.Barrier(2, lambda: regrouped.append(clique.regroup()))

    def run(index):
        enter_context()
        with pytest.raises(coterie.Error, match="disagree"):
            gpus[index].all_reduce(100 + index)
            pytest.fail(f"read {gpus[index].read()}")
        everyone.wait()
        gpu = GpuRank(regrouped[0], index)
        gpu.fill(index + 1)
        gpu.all_reduce()
        return gpu.read()

    results = [ThreadPoolExecutor(1).submit(run, index) for index in range(2)]
    while not all(result.done() for result in results):
        time.sleep(0.001)
    assert [result.result() for result in results] == [{3}, {3}]
    nothing_more_is_raised()


@pytest.mark.parametrize("launcher", ["ended", "idle", "native"])
@on_ranks(1)
def test_the_main_thread_reads_what_another_has_launched(rank, launcher):
    _failures._SECONDS_FOR_THE_CALLER = 0.2
    gpu, pool = lonely_rank(), ThreadPoolExecutor(1)
    if launcher == "native":
        # Like autograd's, this thread is not Python's.
        libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gpu.all_reduce())
        assert libc.pthread_create(ctypes.byref(thread), None, body, None) == 0
        libc.pthread_join(thread, None)
    else:
        pool.submit(gpu.all_reduce).result()
    if launcher == "ended":
        pool.shutdown()
    with pytest.raises(coterie.Error, match="CANCELLED"):
        cancel_soon(gpu.clique)
        pytest.fail(f"read {gpu.read()}")
    nothing_more_is_raised()
    assert launcher == "ended" or pool.submit(lambda: "unharmed").result() == "unharmed"


@on_ranks(1)
def test_a_thread_replays_what_the_main_thread_has_captured(rank):
    _failures._SECONDS_FOR_THE_CALLER = 0.2
    gpu = lonely_rank()
    replay = gpu.capture()

    def serve():
        enter_context()
        with pytest.raises(coterie.Error, match="CANCELLED"):
            replay()
            cancel_soon(gpu.clique)
            pytest.fail(f"read {gpu.read()}")
        gpu.clique.regroup()

    ThreadPoolExecutor(1).submit(serve).result()
    nothing_more_is_raised()


@on_ranks(1)
def test_a_failure_that_a_wait_has_raised_is_not_raised_again(rank):
    for stream_of in (lambda gpu: None, lambda gpu: gpu.stream):
        gpu = lonely_rank()
        with pytest.raises(coterie.Error, match="CANCELLED"):
            cancel_soon(gpu.clique)
            coterie.Communicator(gpu.clique, 0, stream=stream_of(gpu)).all_reduce(gpu.array).wait()
        nothing_more_is_raised()


@on_ranks(1)
def test_a_frameworks_own_exception_for_the_failure_is_the_only_one(rank):
    gpu = lonely_rank()
    gpu.clique.cancel()
    with pytest.raises(coterie.Error) as caught:
        gpu.clique.check_health()
    message = caught.value.message
    gpu = lonely_rank()
    # One native call waits, and then raises a ValueError that quotes the message.
    steps = map(methodcaller("__call__"), [gpu.waiter(), partial(int, message)])
    try:
        fail(gpu)
        list(steps)
    except ValueError as error:
        assert message in str(error)
    else:
        pytest.fail("nothing was raised")
    nothing_more_is_raised()


@on_ranks(1)
def test_jaxs_error_is_raised_in_jaxs_own_code(rank):
    import jax

    import coterie.jax

    gpu = lonely_rank()
    gpu.clique._tracker.translate = coterie.jax._runtime._translate
    wait = gpu.waiter()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"the ids \[0, 1\]") as caught:
        fail(gpu)
        jax.tree.map(lambda _: wait(), [1])
    assert isinstance(caught.value, coterie.jax.Error) and caught.value.code == Code.CANCELLED


@on_ranks(1)
def test_a_clique_that_fails_while_idle_raises_only_in_its_next_call(rank):
    gpu = lonely_rank()
    cancel_soon(gpu.clique)
    time.sleep(0.2)
    nothing_more_is_raised()
    with pytest.raises(coterie.Error, match="CANCELLED"):
        gpu.all_reduce()


@on_ranks(1)
def test_a_thread_that_ends_its_own_work_gets_no_exception(rank):
    for end in ("abort", "cancel", "regroup", "client"):
        gpu = lonely_rank()
        gpu.all_reduce()
        gpu.clique.client.cancel() if end == "client" else getattr(gpu.clique, end)()
        gpu.waiter()()
    nothing_more_is_raised()


@on_ranks(1)
def test_ctrl_c_raises_only_keyboard_interrupt(rank):
    gpu = lonely_rank()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        coterie.Communicator(gpu.clique, 0).all_reduce(gpu.array)
    nothing_more_is_raised()


@on_ranks(1)
def test_work_that_outlives_its_closed_clique_still_raises(rank):
    gpu = lonely_rank()
    with pytest.raises(coterie.Error, match="CANCELLED"):
        gpu.all_reduce()
        other_rank = coterie.Communicator(gpu.clique, 1)
        gpu.communicator.close()
        gpu.clique.close()
        cancel_soon(gpu.clique.client)
        pytest.fail(f"read {gpu.read()} beside {other_rank}")


@on_ranks(1)
def test_on_failure_replaces_the_exception_and_holds_the_stream(rank):
    heard = queue.SimpleQueue()

    def listen(failure):
        time.sleep(0.2)
        heard.put(failure)

    gpu = lonely_rank(on_failure=listen)
    fail(gpu)
    gpu.read()
    failure = heard.get_nowait()
    assert (failure.error.code, failure.clique_id) == (Code.CANCELLED, gpu.clique.id)
    assert (failure.rank, failure.device, failure.is_repeat) == (0, 0, False)
    assert failure.origin_id == failure.clique_id
    nothing_more_is_raised()

    gpu = lonely_rank(on_failure=lambda failure: sys.exit(f"stop: {failure.error}"))
    with pytest.raises(SystemExit, match="stop: CANCELLED"):
        fail(gpu)
        pytest.fail(f"read {gpu.read()}")
    with pytest.raises(coterie.Error, match="on_failure must be a function"):
        coterie.Client(on_failure="abort")


@on_ranks(1)
def test_a_programs_failure_names_the_device(rank):
    use_emulated_gpu()
    client = coterie.Client(backend="peer", timeout="2s")
    whole = coterie.Slice(0, 0, 1024)
    builder = coterie.ProgramBuilder([1024], num_replicas=2, devices=[7, 9])
    builder.add_call("hold")
    operands = [coterie.Operand(whole, whole, 256, "f32")]
    builder.add_collective("all_reduce", builder.add_grouping(), operands)
    program, has_failed = builder.build(), threading.Event()
    gpus = [GpuRank(coterie.Clique(client, 1)) for _ in range(2)]

    def run(gpu, device, hold):
        callbacks = {"hold": lambda *_: hold()}
        executor = coterie.Executor(
            client, program, device, local_devices=[7, 9], callbacks=callbacks
        )
        executor.run([gpu.array], stream=gpu.stream, events=False)

    late = ThreadPoolExecutor(1).submit(run, gpus[1], 9, has_failed.wait)
    try:
        with pytest.raises(coterie.Error, match="DEADLINE_EXCEEDED") as caught:
            run(gpus[0], 7, lambda: None)
            pytest.fail(f"read {gpus[0].read()}")
    finally:
        has_failed.set()
    assert caught.value.devices_at_fault == (9,)
    assert late.exception().code == Code.DEADLINE_EXCEEDED


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("atexit.register(lambda: (fail(gpu), print(gpu.read())))", -signal.SIGABRT),
        ("late.append(lambda: (fail(gpu), print(gpu.read())))", -signal.SIGABRT),
        ("fail(gpu); print(gpu.read())", 1),
        ("gpu.all_reduce(); gpu.clique.cancel()", 0),
    ],
)
def test_the_process_ends_if_python_can_no_longer_raise(ending, code):
    script = f"""
        import atexit, resource, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        late = []
        # This handler runs after Coterie's own.
        atexit.register(lambda: [action() for action in late])
        import coterie
        from cuda_driver import GpuRank, use_emulated_gpu
        use_emulated_gpu()
        gpu = GpuRank(coterie.Clique(coterie.Client(backend="peer"), 2), 0)
        def fail(gpu):
            gpu.all_reduce()
            coterie._native.cancel_clique(gpu.clique)
        {ending}
    """
    done = subprocess.run(
        [sys.executable, "-uc", textwrap.dedent(script)],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    assert code == 0 or "cancelled" in done.stderr.lower(), done.stderr


@on_ranks(2, killed=[1])
def test_torchs_groups_raise_one_error_with_global_ranks(rank):
    import torch
    import torch.distributed as dist

    import coterie.torch
    from torch_world import HAS_BACKEND, join

    def config_of(group):
        backend = group._get_backend(torch.device("cpu")) if HAS_BACKEND else group
        return backend._cliques.config

    use_emulated_gpu()
    join(rank, pg_options={"backend": "peer"})
    second_config = config_of(dist.new_group(pg_options={"backend": "peer"}))
    gpus = [GpuRank(config_of(dist.group.WORLD).form_clique(0))]
    # The pair's clique has the global rank 1 as its rank 0.
    gpus.insert(0, GpuRank(second_config.form_clique(0, (1, 0))))
    dist.barrier()
    rank.die_when_told(1)
    with pytest.raises(coterie.torch.Error, match="has died") as caught:
        for gpu in gpus:
            gpu.all_reduce()
        rank.tell_to_die()
        pytest.fail(f"read {gpus[0].read()}")
    assert caught.value.ranks_at_fault == caught.value.devices_at_fault == (1,)
    gpus[1].read()
    nothing_more_is_raised()
    dist.destroy_process_group()
