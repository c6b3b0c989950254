"""The package as a guest in a process: loading, signals and exiting."""

import json
import os
import subprocess

import pytest

from ranks import run_python, run_script

LOADERS = {
    "coterie": "import coterie; use_coterie()",
    "torch": "import torch; assert torch.ones(2).sum() == 2",
    "jax": "import jax; assert jax.numpy.ones(2).sum() == 2",
    "protobuf": "from google.protobuf import any_pb2; any_pb2.Any(value=b'1').SerializeToString()",
}


# Each of the others comes both before and after Coterie, and before and after each other.
@pytest.mark.parametrize(
    "order",
    [
        "coterie torch jax protobuf",
        "protobuf jax torch coterie",
        "torch coterie protobuf jax",
        "jax protobuf coterie torch",
    ],
)
def test_the_plugin_loads_in_any_order(order):
    prelude = """
def use_coterie():
    whole = coterie.Slice(0, 0, 4)
    builder = coterie.ProgramBuilder([4])
    operands = [coterie.Operand(whole, whole, 1, "f32")]
    builder.add_collective("all_reduce", builder.add_grouping(), operands)
    program = coterie.Program(builder.build().save())
    coterie.Executor(coterie.Client(backend="host"), program, 0).run([bytearray(4)])
"""
    steps = [LOADERS[name] for name in order.split()]
    script = "\n".join(
        [prelude, *steps, *steps, "import coterie.jax, coterie.torch; print('done')"]
    )
    assert run_script(script) == "done\n"


def test_the_package_needs_no_framework():
    script = "import sys, coterie; print({'torch', 'jax', 'numpy'} & set(sys.modules))"
    assert run_script(script) == "set()\n"


def test_the_command_is_in_the_package():
    arguments = ["bench", "--backend", "host", "-e", "8", "--json"]
    assert json.loads(run_python("-m", "coterie", *arguments, COTERIE_PLUGIN=""))["wrong"] == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "NOT_FOUND: cannot load the plugin {}: "),
        ("", "is not a Coterie plugin"),
        ("{40, 0, 24, 0, 2}", "has ABI 2.0, but this program needs major version 1"),
        ("{48, 0, 24, 0, 1}", "cannot load the plugin {}: the plugin has ABI 1.0, which lacks"),
    ],
)
def test_a_missing_foreign_or_older_plugin_is_named(tmp_path, table, message):
    path = tmp_path / "plugin.so"
    if table is not None:
        source = table and f"long table[6] = {table}; long* GetCoterieApi(void) {{ return table; }}"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True
        )
    script = """
        import coterie
        from coterie import Client, Program, ProgramBuilder
        for make in (Client, lambda: Program(b""), lambda: ProgramBuilder([])):
            try:
                make()
            except coterie.Error as error:
                print(error)
    """
    assert run_script(script, COTERIE_PLUGIN=f" {path}\n").count(message.format(path)) == 3


WAITING = """
import coterie, os, signal, sys, threading

class Store(dict):
    put, try_get = dict.setdefault, dict.get

def connect():
    client = coterie.Client(backend="host", timeout="1h", store=Store())
    return client, coterie.Clique(client, 2)

def send_soon(number):
    # The timer fires only if the wait has released the GIL.
    threading.Timer(0.15, os.kill, [os.getpid(), number]).start()
"""

WAITS = {
    "coterie.Communicator(clique, 0).barrier()": "CANCELLED",
    "coterie.Communicator(clique, 0, stream=coterie.Stream(client)).barrier().wait()": "OK",
    "coterie.Communicator(clique, 0, stream=coterie.Stream(client)).barrier().wait(1e99)": "OK",
    "coterie.Communicator(clique, 0).recv_tagged(bytearray(8)).wait()": "OK",
    "coterie.Clique(client, coterie.CliqueKey([5, 6]), local_ranks=[0])": "CANCELLED",
    "coterie.SymmetricMemory(coterie.Communicator(clique, 0), bytearray(8))": "CANCELLED",
}


@pytest.mark.parametrize(
    ("name", "handler", "raised"),
    [
        ("SIGINT", "signal.default_int_handler", "KeyboardInterrupt"),
        ("SIGTERM", "lambda *_: 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_signal_handler_that_raises_ends_a_wait(name, handler, raised):
    script = f"""
signal.signal(signal.{name}, {handler})
for wait in {list(WAITS)}:
    client, clique = connect()
    try:
        send_soon(signal.{name})
        eval('lambda: ' + wait)()
    except {raised}:
        try:
            clique.check_health()
            print("OK")
        except coterie.Error as error:
            print(error.code.name)
client, clique = connect()
try:
    send_soon(signal.{name})
    coterie.Communicator(clique, 0, stream=coterie.Stream(client)).barrier().join()
except {raised}:
    print("ended")
"""
    assert run_script(WAITING + script).split() == [*WAITS.values(), "ended"]


def test_a_handler_that_returns_runs_during_the_call_and_lets_it_finish():
    script = """
client, clique = connect()
reader, writer = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(writer)
# The call can end only if the handler runs during it.
signal.signal(signal.SIGTERM, lambda *_: coterie.Communicator(clique, 1).barrier())
send_soon(signal.SIGTERM)
coterie.Communicator(clique, 0).barrier()
print(list(os.read(reader, 9)), signal.set_wakeup_fd(-1) == writer)
"""
    assert run_script(WAITING + script) == "[15] True\n"


def test_python_may_exit_beside_daemon_threads_callbacks_and_unfinished_work():
    script = """
import time
client, stuck = connect()

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

def keep_calling(stream):
    communicator = coterie.Communicator(coterie.Clique(client, 1), stream=stream)
    while True:
        event = communicator.all_reduce(bytearray(8))
        event.add_done_callback(id)
        event.wait()
        try:
            communicator.all_reduce([])
        except coterie.Error:
            started.release()

started, last = threading.Semaphore(0), SlowToGo()
for stream in (None, coterie.Stream(client)):
    threading.Thread(target=keep_calling, args=[stream], daemon=True).start()
stream = coterie.Stream(client)
coterie.Communicator(stuck, 0, stream=stream).all_reduce(bytearray(8)).add_done_callback(print)
stream.add_callback(print)
coterie.Communicator(stuck, 1).recv_tagged(bytearray(8)).add_done_callback(print)
unfinished = coterie.Communicator(stuck, 0).send_tagged(bytearray(1 << 20), 1, tag=1)
for _ in range(100):
    started.acquire()
print("done")
"""
    assert run_script(WAITING + script) == "done\n"


def test_a_forked_child_is_refused_its_parents_handles_and_can_make_its_own():
    script = """
client, clique = connect()
communicator = coterie.Communicator(clique, 0, stream=coterie.Stream(client))
event = communicator.all_reduce(bytearray(8))
# This event is dropped while its work is unfinished.
coterie.Communicator(connect()[1], 0, stream=coterie.Stream(client)).all_reduce(bytearray(8))
if os.fork() == 0:
    for use in (communicator.barrier, event.wait, clique.check_health):
        try:
            use()
        except coterie.Error as error:
            print(error.code.name)
    coterie.Stream(connect()[0]).add_callback(lambda: print("own")).wait()
    sys.exit()
status = os.wait()[1]
coterie.Communicator(clique, 1).all_reduce(bytearray(8))
event.wait()
print(status)
"""
    assert run_script(WAITING + script).split() == [*["FAILED_PRECONDITION"] * 3, "own", "0"]


def test_a_stores_exception_reaches_the_caller():
    script = """
        import coterie
        class Broken:
            def try_get(self, key, value=None):
                raise OSError("the line is down")
            put = try_get
        try:
            coterie.Clique(coterie.Client(backend="host", store=Broken()), 2, local_ranks=[0])
        except coterie.Error as error:
            print(error)
    """
    assert "OSError: the line is down" in run_script(script)


@pytest.fixture
def emulated_gpu():
    if "COTERIE_TEST_FAKES" not in os.environ:
        pytest.skip("the emulated GPU was not built")
    return {"LD_LIBRARY_PATH": os.environ["COTERIE_TEST_FAKES"]}


def test_a_gpus_calls_take_its_memory_and_streams(emulated_gpu):
    script = """
        import coterie, ctypes, dataclasses
        client = coterie.Client(backend="peer")
        clique = coterie.Clique(client, 2)
        streams = [coterie.Stream(client) for _ in range(2)]
        memories = [coterie.Allocation(client, 64).array for _ in streams]
        memories = [dataclasses.replace(memory, size=16, dtype="s32") for memory in memories]
        # The emulated GPU's memory is the host's.
        values = [(ctypes.c_int32 * 16).from_address(memory.address) for memory in memories]
        values[0][3], values[1][3] = 5, 6
        first = coterie.Communicator(clique, 0, stream=streams[0].cuda_stream, events=False)
        first.all_reduce(memories[0])
        coterie.Communicator(clique, 1, stream=streams[1]).all_reduce(memories[1]).wait()
        print(values[1][3], first.last_algorithm)
    """
    assert run_script(script, **emulated_gpu) == "11 peer/packets\n"


def test_python_may_exit_while_the_plugin_polls_its_store(emulated_gpu):
    script = """
        import coterie, threading, time
        from concurrent.futures import ThreadPoolExecutor
        polled = threading.Event()
        class Store(dict):
            put = dict.setdefault
            def try_get(self, key):
                polled.set()
                return self.get(key)
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(1.2)
        def join(rank):
            client = coterie.Client(backend="nccl", store=store, machine_name=rank)
            return coterie.Clique(client, 2, local_ranks=[rank], device_ordinals=[rank])
        store = Store()
        cliques = list(ThreadPoolExecutor(2).map(join, range(2)))
        polled.clear()
        print(polled.wait(30))
        last = SlowToGo()
    """
    assert run_script(script, FAKE_CUDA_DEVICES="2", **emulated_gpu) == "True\n"


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_cpu_programs_run_beside_a_gpu_whose_driver_is_too_old(emulated_gpu, framework):
    script = """
        import sys, coterie
        if sys.argv[1] == "torch":
            import torch, torch.distributed as dist, coterie.torch
            dist.init_process_group("coterie", store=dist.HashStore(), rank=0, world_size=1)
            dist.all_reduce(torch.ones(1))
        else:
            import coterie.jax
            coterie.jax.initialize()
        try:
            coterie.Client()
        except coterie.Error as error:
            print("backend=host" in error.message)
    """
    old = {"FAKE_CUDA_DRIVER_VERSION": "12080", "JAX_PLATFORMS": "cpu", **emulated_gpu}
    assert run_script(script, framework, **old) == "True\n"
