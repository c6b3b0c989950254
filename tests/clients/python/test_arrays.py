"""The arrays that the Python API takes, and those that it refuses."""

import array
import copy
import dataclasses
import gc
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import coterie
from coterie import Code


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        (np.ones((2, 3), np.float16), "f16"),
        (np.ones(6, bool), "bool"),
        (np.ones(6, np.complex64), "c64"),
        (np.ones(7, np.int64)[1:], "s64"),
        (array.array("H", [1] * 6), "u16"),
        (bytearray(6), "u8"),
        (torch.ones(3, 1, 2, dtype=torch.bfloat16), "bf16"),
        (torch.ones(8, dtype=torch.int8)[2:], "s8"),
        (torch.ones(6).to(torch.float8_e5m2), "f8e5m2"),
        (torch.empty(6, dtype=torch.float8_e4m3fnuz), "f8e4m3fnuz"),
        (torch.empty(6, dtype=torch.float8_e5m2fnuz), "f8e5m2fnuz"),
        (torch.empty(6, dtype=torch.float8_e8m0fnu), "f8e8m0fnu"),
        (torch.empty(6, dtype=torch.float4_e2m1fn_x2), "f4e2m1fnx2"),
    ],
)
def test_an_array_is_taken_where_it_lies(source, dtype):
    address = (
        source.data_ptr() if isinstance(source, torch.Tensor) else np.asarray(source).ctypes.data
    )
    array = coterie.Array.of(source)
    assert (array.address, array.size, array.dtype, array.device_ordinal) == (
        address,
        6,
        dtype,
        None,
    )


def test_an_array_is_a_dataclass():
    array = coterie.Array(64, np.int64(4), " F32", owner="memory")
    part = dataclasses.replace(array, address=72, size=2)
    assert array.part(2, 2) == part == copy.copy(part) != array
    assert repr(part) == (
        "Array(address=72, size=2, dtype='f32', device_ordinal=None, owner='memory', "
        "is_writable=True)"
    )
    part.dtype, part.device_ordinal, part.owner = "s16", 1, None
    assert (part.nbytes, part.device_ordinal, part.owner) == (4, 1, None)
    assert coterie.Array.of(part) is part


class Plain:
    """It takes attributes and weak references."""


def test_cycles_through_native_objects_are_collected():
    holder = Plain()
    holder.array = coterie.Array(0, 0, "u8", owner=holder)
    client = coterie.Client(backend="host", on_failure=lambda _, holder=holder: None)
    holder.communicator = coterie.Communicator(coterie.Clique(client, 1))
    holder.stream = coterie.Stream(client)
    holder.event = holder.stream.add_callback(lambda holder=holder: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        holder.event.wait()
    watched = weakref.ref(holder)
    del holder, client
    gc.collect()
    assert watched() is None


def test_a_call_leaves_no_reference_behind(client, alone):
    queued = coterie.Communicator(alone.clique, stream=coterie.Stream(client))
    for source in (np.ones(2), torch.ones(2), coterie.Array.of(np.ones(2))):
        before = sys.getrefcount(source)
        alone.all_reduce(source)
        queued.all_gather_v(source, [source]).wait()
        queued.all_reduce(source).wait()
        with pytest.raises(coterie.Error):
            queued.all_reduce(source, reduction="mode")
        assert sys.getrefcount(source) == before


def test_arrays_of_different_libraries_mix(alone):
    out = torch.zeros(4, dtype=torch.bfloat16)
    with jax.default_device(jax.devices("cpu")[0]):
        alone.all_reduce(jnp.arange(4, dtype=jnp.bfloat16), out)
    assert out.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.all_reduce([1.0]), "a list is no array"),
        (lambda c: c.all_reduce(np.ones((2, 2)).T), "not C-contiguous"),
        (lambda c: c.all_reduce(torch.ones(4)[::2]), "not C-contiguous"),
        (lambda c: c.all_reduce(torch.ones(4, requires_grad=True)), "DLPack"),
        (lambda c: c.all_reduce(b"ab"), "read-only"),
        (lambda c: c.all_reduce(np.ones(2, ">f4")), "no type"),
        (lambda c: c.all_reduce(np.ones(2, np.longdouble)), "no type"),
        (lambda c: c.all_reduce(np.ones(2), np.ones(3)), "out has 3 elements, but must have 2"),
        (lambda c: c.all_reduce(np.ones(2), np.ones(2, np.int64)), "f64 and s64"),
        (lambda c: c.all_reduce(np.ones(2), reduction="mode"), "there are sum, product"),
        (
            lambda c: c.all_reduce(coterie.Array(8, 1, "f32", 0)),
            "on GPU 0, but the rank is on the CPU",
        ),
        (lambda c: c.all_reduce(coterie.Array(8, -1, "f32")), "-1 elements"),
        (lambda c: c.all_reduce(coterie.Array(8, 1, "f31")), "'f31' is no type"),
        (lambda c: coterie.Array(8, 4, "f32").part(3, 2), "2 elements from 3 on are not among 4"),
        (lambda c: c.gather(np.ones(2), None, root=0), "the root must give outs"),
        (lambda c: c.scatter([np.ones(3)], np.ones(2), root=0), "has 3 elements, but must have 2"),
        (lambda c: c.recv_tagged(np.ones(2), -1), "pass None"),
        (lambda c: c.recv_tagged(b"ab"), "read-only"),
        (lambda c: c.barrier().source, "not of a recv_tagged"),
        (lambda c: c.all_reduce(None), "a NoneType is no array"),
        (lambda c: c.broadcast(np.ones(2), root=1), "root is 1"),
        (lambda c: c.broadcast(np.ones(2), root=1 << 32), "out of range"),
        (lambda c: c.all_gather_v(np.ones(2), []), "a list has 0 arrays"),
        (lambda c: coterie.Communicator(c.clique, stream=5), "coterie.Stream"),
        (lambda c: coterie.Client(time_limit=1), "time_limit"),
        (lambda c: coterie.Client(machine_name="a\0b"), "NUL"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(alone, call, message):
    with pytest.raises(coterie.Error, match=message) as caught:
        call(alone)
    assert caught.value.code == Code.INVALID_ARGUMENT
    alone.barrier()
