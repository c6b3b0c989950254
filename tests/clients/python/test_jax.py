"""coterie.jax, beside jax.lax."""

import os
import socket
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import coterie
import coterie.jax as ours
from ranks import EXAMPLES, on_ranks, run_python

jax.config.update("jax_num_cpu_devices", 8)


def pairs_of(axis):
    """Each of our calls with its twin, for blocks of the shape (ranks, 2 * ranks)."""

    def both(own, twin, **arguments):
        return partial(own, axis_name=axis, **arguments), partial(twin, axis_name=axis, **arguments)

    def reducing(reduction, twin):
        return partial(ours.all_reduce, axis_name=axis, reduction=reduction), partial(
            twin, axis_name=axis
        )

    return {
        "sum": both(ours.all_reduce, lax.psum),
        "average": reducing("average", lax.pmean),
        "max": reducing("max", lax.pmax),
        "gather": both(ours.all_gather, lax.all_gather, axis=2),
        "gather_tiled": both(ours.all_gather, lax.all_gather, axis=1, tiled=True),
        "scatter": both(ours.reduce_scatter, lax.psum_scatter),
        "scatter_tiled": both(
            ours.reduce_scatter, lax.psum_scatter, scatter_dimension=1, tiled=True
        ),
        "all_to_all": both(ours.all_to_all, lax.all_to_all, split_axis=0, concat_axis=0),
        "all_to_all_tiled": both(
            ours.all_to_all, lax.all_to_all, split_axis=1, concat_axis=0, tiled=True
        ),
        "swap": both(ours.permute, lax.ppermute, perm=[(0, 1), (1, 0)]),
    }


def make_mesh(order=(0, 1, 2, 3), shape=(4,), names=("i",)):
    return Mesh(np.array(jax.devices("cpu"))[list(order)].reshape(shape), names)


def spread(function, mesh, **more):
    """Gives each device one entry of the leading axis."""
    spec = P(mesh.axis_names)
    return jax.shard_map(
        lambda x: function(x[0])[None], mesh=mesh, in_specs=spec, out_specs=spec, **more
    )


def blocks(num_devices=4, num_ranks=4, dtype=np.float32):
    return (
        np.random.default_rng(0)
        .integers(0, 4, (num_devices, num_ranks, 2 * num_ranks))
        .astype(dtype)
    )


def check(own, twin, x):
    np.testing.assert_array_equal(jax.jit(own)(x), jax.jit(twin)(x), strict=True)


@pytest.mark.parametrize("check_vma", [True, False])
@pytest.mark.parametrize("name", pairs_of("i"))
def test_values_and_gradients_are_those_of_lax(name, check_vma):
    own, twin = (spread(f, make_mesh(), check_vma=check_vma) for f in pairs_of("i")[name])
    check(own, twin, blocks())
    if name == "max":
        with pytest.raises(NotImplementedError, match="no derivative"):
            jax.jit(jax.grad(lambda x: own(x).sum()))(blocks())
    else:
        check(*(jax.grad(lambda x, f=f: (f(x) ** 2).sum()) for f in (own, twin)), blocks())


@pytest.mark.parametrize("axis", ["a", "b", ("b", "a")])
def test_axes_of_a_shuffled_mesh(axis):
    mesh = make_mesh((2, 0, 3, 1), (2, 2), ("a", "b"))
    for name in ("sum", "gather", "scatter", "all_to_all"):
        check(*(spread(f, mesh) for f in pairs_of(axis)[name]), blocks(num_ranks=2 * len(axis)))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.int8, np.bool_, np.complex64])
def test_types(dtype):
    for name in ("sum", "gather"):
        check(*(spread(f, make_mesh()) for f in pairs_of("i")[name]), blocks(dtype=dtype))


def test_a_sum_is_typed_as_replicated_and_takes_trees():
    def body(x):
        return ours.all_reduce({"x": x, "constant": 2.0, "empty": x[:0]}, "i")

    with jax.set_mesh(make_mesh()):
        total = jax.jit(jax.shard_map(body, in_specs=P("i"), out_specs=P()))(np.arange(4.0))
    assert jax.tree.map(lambda leaf: leaf.tolist(), total) == {"x": [6], "constant": 8, "empty": []}


def test_transformations_compose():
    def model(all_reduce, all_gather, x):
        def layer(carry, _):
            gathered = jax.vmap(partial(all_gather, axis_name="i"))(carry)
            return carry * all_reduce(x, "i") + gathered.sum(1), None

        x = lax.scan(jax.checkpoint(layer), x, length=2)[0]
        return lax.cond(
            x.size > 0, lambda: jax.jit(partial(all_gather, axis_name="i"))(x).sum(0), lambda: x
        )

    own = spread(partial(model, ours.all_reduce, ours.all_gather), make_mesh())
    twin = spread(partial(model, lax.psum, lax.all_gather), make_mesh())
    check(*(jax.grad(lambda x, f=f: f(x).sum()) for f in (own, twin)), blocks())
    check(*(lambda x, f=f: jax.jvp(f, [x], [x])[1] for f in (own, twin)), blocks())


def test_it_works_without_jit():
    own, twin = (spread(f, make_mesh()) for f in pairs_of("i")["sum"])
    np.testing.assert_array_equal(own(blocks()), twin(blocks()))


def test_independent_calls_and_launches_keep_one_order():
    def body(all_reduce, x):
        # Each is ready at a different time on each device, and XLA's own collective joins in.
        def delay(seed):
            return lax.fori_loop(
                0, 300 * ((lax.axis_index("i") + seed) % 4), lambda _, y: jnp.floor(y), x + seed
            )

        return sum((seed + 1) * all_reduce(delay(seed), "i") for seed in range(6)) + lax.psum(
            x, "i"
        )

    own, twin = (
        jax.jit(spread(partial(body, f), make_mesh())) for f in (ours.all_reduce, lax.psum)
    )
    x = blocks(num_ranks=16)
    results = [own(x + step % 2) for step in range(100)]
    expected = [np.asarray(twin(x + parity)) for parity in range(2)]
    for step, result in enumerate(results):
        np.testing.assert_array_equal(result, expected[step % 2])


def test_meshes_of_different_devices_do_not_meet():
    for order in [(0, 1), (2, 3), (0, 2), (1, 0)]:
        check(*(spread(f, make_mesh(order, (2,))) for f in pairs_of("i")["gather"]), blocks(2, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours.all_reduce(x, "i", reduction="mode"), "there are sum"),
        (
            lambda x: ours.reduce_scatter(x[:3], "i", tiled=True),
            "must be divisible by shard_count 4",
        ),
        (lambda x: ours.all_gather(x, "i", axis=3), "axis 3 is out of bounds"),
        (lambda x: ours.permute(x, "i", [(0, 1), (2, 1)]), "distinct ranks"),
        (lambda x: ours.permute(x, "i", [(0, 4)]), "below 4"),
        (lambda x: ours.all_gather(x, "j"), "unbound axis name: j"),
        (lambda x: ours.all_gather(x, "i", to="all"), "unexpected `to`"),
        (lambda x: ours.all_reduce(x, "i", axis_index_groups=[[0, 1], [1, 2]]), "exactly once"),
    ],
)
def test_a_bad_call_is_refused_before_it_runs(call, message):
    with pytest.raises(Exception, match=message):
        jax.jit(spread(call, make_mesh(), check_vma=False)).lower(blocks())


def test_a_mismatch_is_named_and_initialize_starts_afresh():
    def diverge(x):
        sums = [lambda n=n: x + ours.all_reduce(x[:n], "i").sum() for n in (1, 2)]
        return lax.cond(lax.axis_index("i") == 2, *sums)

    mesh = make_mesh((3, 2, 1, 0))
    with pytest.raises(Exception, match=r"disagree.*rank 2 is the device with the id 1"):
        jax.jit(spread(diverge, mesh))(blocks()).block_until_ready()
    with pytest.raises(coterie.Error) as caught:
        ours.check_health()
    assert (caught.value.ranks_at_fault, caught.value.devices_at_fault) == ((2,), (1,))
    ours.initialize(timeout="2m")
    check(*(spread(f, mesh) for f in pairs_of("i")["sum"]), blocks())
    ours.check_health()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def join(rank, platform, port):
    """Two CPU devices in each process, or a share of the first GPU."""
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_platforms", platform)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, rank.size, rank.index, [0], coordinator_bind_address=address
    )
    mesh = Mesh(np.array(jax.devices()), "i")
    x = blocks(mesh.size, mesh.size)
    return (
        mesh,
        x,
        jax.make_array_from_callback(x.shape, NamedSharding(mesh, P("i")), x.__getitem__),
    )


@on_ranks(2)
def test_several_processes(rank, platform, port):
    mesh, x, placed = join(rank, platform, port)
    pairs = pairs_of("i")
    # vmap has no partial permutation.
    ring = [(peer, (peer + 1) % mesh.size) for peer in range(mesh.size)]
    pairs["swap"] = [partial(f, perm=ring) for f in pairs["swap"]]
    for name, (own, twin) in pairs.items():
        # Under vmap, lax needs no collectives, which XLA refuses to ranks that share a GPU.
        functions = [spread(own, mesh), jax.vmap(twin, axis_name="i")]
        if name != "max":
            functions += [
                lambda x, f=f: jax.vjp(f, x)[1](f(x))[0]
                for f in functions
                if name not in ("sum", "average")
            ]
        for mine, theirs in zip(functions[::2], functions[1::2], strict=True):
            expected = np.asarray(theirs(x))
            for shard in jax.jit(mine)(placed).addressable_shards:
                np.testing.assert_array_equal(shard.data, expected[shard.index], err_msg=name)

    def unusual(gather, x):
        """Types that are moved as others, and a bitwise reduction."""
        keys = jax.random.key(x.sum().astype(int))[None]
        moved = gather([keys, x.astype(jnp.int4), x.astype(jnp.float8_e4m3fnuz)], "i", tiled=True)
        parity = ours.all_reduce(x.astype(int), "i", reduction="xor")
        parts = jax.random.key_data(moved[0]) % 251, *moved[1:], parity
        return jnp.concatenate([part.astype(jnp.float32).ravel() for part in parts])

    own = jax.jit(spread(partial(unusual, ours.all_gather), mesh))(placed)
    expected = jax.jit(jax.vmap(partial(unusual, lax.all_gather), axis_name="i"))(x)
    np.testing.assert_array_equal(own_block(own)[0], expected[0])
    ours.check_health()


def own_block(array):
    return np.asarray(array.addressable_shards[0].data)


@pytest.mark.quick_on_gpu()
@on_ranks(2, killed=[1], seconds=100)
def test_a_failed_calls_output_is_never_read(rank, platform, port):
    mesh, x, placed = join(rank, platform, port)
    ours.initialize(timeout="20s")

    def every_kind(x):
        x = ours.reduce_scatter(ours.all_gather(x, "i"), "i")
        x = ours.permute(ours.all_to_all(x, "i", 0, 0), "i", [(0, 1), (1, 0)])
        return ours.all_reduce(x, "i").astype(jnp.int32)

    # Different ranks run these two to disagree. JAX compiles with all its processes, so each runs
    # once beforehand.
    mixed = jax.jit(spread(every_kind, mesh))
    total = jax.jit(spread(lambda x: ours.all_reduce(x.astype(jnp.int32), "i"), mesh))
    expected = mesh.size * (x[:, 0] + x[:, 1])
    np.testing.assert_array_equal(own_block(mixed(placed))[0], expected)
    np.testing.assert_array_equal(own_block(total(placed))[0], x.sum(0))

    went_on = {}
    with pytest.raises(jax.errors.JaxRuntimeError, match="disagree"):
        went_on["mismatch"] = own_block((total if rank.index else mixed)(placed))
    ours.initialize(timeout="20s")
    np.testing.assert_array_equal(own_block(total(placed))[0], x.sum(0))

    rank.die_when_told(1)
    with pytest.raises(jax.errors.JaxRuntimeError, match=rf"{mesh.size - 1}\b.* died"):
        rank.tell_to_die()
        went_on["death"] = total(placed).block_until_ready()
    assert not went_on
    with pytest.raises(ours.Error) as caught:
        ours.check_health()
    assert mesh.devices[-1].id in caught.value.devices_at_fault, repr(caught.value)
    # JAX's own shutdown would wait for the dead.
    (rank.folder / "done0").touch()
    os._exit(0)


def test_the_example_learns():
    losses = [
        float(line.split()[-1]) for line in run_python(EXAMPLES / "train_jax.py").splitlines()
    ]
    assert losses[-1] < losses[0] / 10
