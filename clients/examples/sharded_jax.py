"""An ordinary sharded JAX program, plus the one line that moves its collectives to Coterie.

It trains a small model on four CPU devices, with data and tensor parallelism: python sharded_jax.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import coterie.jax

Weights = tuple[jax.Array, jax.Array]


def loss_of(weights: Weights, inputs: jax.Array) -> jax.Array:
    outputs = jnp.tanh(inputs @ weights[0]) @ weights[1]
    return jnp.mean((outputs - inputs.mean(1)) ** 2)


@jax.jit
def train(weights: Weights, inputs: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs)
    return jax.tree.map(lambda weight, gradient: weight - 0.05 * gradient, weights, gradients), loss


def main() -> None:
    coterie.jax.install()

    jax.config.update("jax_num_cpu_devices", 4)
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("data", "model"))

    def shard(array: object, *axes: str | None) -> jax.Array:
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*axes)))

    random = np.random.default_rng(0)
    weights = (
        shard(random.normal(0, 0.2, (8, 64)), None, "model"),
        shard(random.normal(0, 0.1, 64), "model"),
    )
    for number in range(101):
        weights, loss = train(weights, shard(random.normal(size=(128, 8)), "data"))
        if number % 20 == 0:
            print(f"step {number}: loss {loss:.5f}")
    print(f"collectives through Coterie: {coterie.jax.num_calls()}")


if __name__ == "__main__":
    main()
