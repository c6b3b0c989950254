"""A sharded JAX program on GPUs, which knows nothing of Coterie, and checks itself with NumPy."""

import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def main() -> None:
    address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(
        address, SIZE, RANK, local_device_ids=[0], coordinator_bind_address=address
    )
    mesh = Mesh(np.array(jax.devices()), ("data",))
    # Products of small whole numbers are exact in any order.
    matrix = np.random.default_rng(0).integers(-4, 5, (8 * SIZE, 8 * SIZE)).astype(np.float32)
    by_rows = NamedSharding(mesh, Spec("data"))
    sharded = jax.make_array_from_callback(matrix.shape, by_rows, lambda index: matrix[index])

    # The partitioner needs a reduction, a gather, an all-to-all and a permute for these.
    for function, spec, expected in (
        (lambda x: x.T @ x, Spec(), matrix.T @ matrix),
        (lambda x: x @ x, Spec("data"), matrix @ matrix),
        (lambda x: x + 1, Spec(None, "data"), matrix + 1),
        (lambda x: jax.numpy.roll(x, 1, 0), Spec("data"), np.roll(matrix, 1, 0)),
    ):
        result = jax.jit(function, out_shardings=NamedSharding(mesh, spec))(sharded)
        (shard,) = result.addressable_shards
        np.testing.assert_array_equal(shard.data, expected[shard.index])
    jax.distributed.shutdown()
    print("the results are right")


if __name__ == "__main__":
    main()
