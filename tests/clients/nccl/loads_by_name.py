"""Loads NCCL as JAX does: first by the path in its argument, and then by its soname.

It prints what some calls on a communicator of one rank give, as JSON.
"""

import ctypes
import json
import sys
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def connect(library: ctypes.CDLL) -> c_void_p:
    unique_id, comm = UniqueId(), c_void_p()
    assert library.ncclGetUniqueId(byref(unique_id)) == 0
    assert library.ncclCommInitRank(byref(comm), 1, unique_id, 0) == 0
    return comm


def versioned_struct(size: int) -> "ctypes.Array[c_uint]":
    return (c_uint * (size // 4))(size, 0, 0xCAFEBEEF, 23203)


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context, data = c_void_p(), c_uint64()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(byref(data), c_size_t(8)) == 0
    real = ctypes.CDLL(sys.argv[1])
    nccl = ctypes.CDLL("libnccl.so.2")
    nccl.ncclGetLastError.restype = ctypes.c_char_p
    comm = connect(nccl)
    found: dict[str, object] = {}

    number = c_int()
    assert nccl.pncclGetVersion(byref(number)) == 0
    found["version"] = number.value

    # The emulated GPU's memory is the host's. The second number gets the sum of the first.
    numbers = (c_int * 2).from_address(data.value)
    numbers[:] = [42, 0]
    arguments = (data, c_uint64(data.value + 4), c_size_t(1), 2, 0, comm, None)
    found["with_blank_config"] = nccl.ncclAllReduceConfig(*arguments, (c_uint * 18)())
    assert nccl.ncclAllReduceConfig(*arguments, versioned_struct(72)) == 0
    assert cuda.cuStreamSynchronize(None) == 0
    found["sum"] = numbers[1]

    properties = versioned_struct(64)
    if nccl.ncclCommQueryProperties(comm, properties) == 0:
        found["forwarded_num_ranks"] = properties[5]
    found["missing"] = [nccl.ncclCommSuspend(comm, 1), nccl.ncclGetLastError(None).decode()]

    # The real NCCL hands its own communicators to the functions that the drop-in exports.
    real_comm = connect(real)
    assert nccl.ncclCommCount(real_comm, byref(number)) == 0
    found["size_of_real"] = number.value
    assert nccl.ncclCommDestroy(real_comm) == nccl.ncclCommDestroy(comm) == 0
    print(json.dumps(found))


if __name__ == "__main__":
    main()
