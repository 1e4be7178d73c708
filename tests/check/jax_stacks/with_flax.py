import functools
from pathlib import Path

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import jax_utils, linen, nnx
from flax.training import checkpoints, common_utils, train_state
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = jax.make_mesh((2, 2), ("data", "model"), axis_types=(AxisType.Auto,) * 2)
SCHEDULE = optax.warmup_cosine_decay_schedule(0, 1e-3, 2, 10)
UPDATE = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(SCHEDULE))
KERNEL = linen.initializers.lecun_normal(), (None, "model")


def batches():
    rng = np.random.default_rng(0)
    for _ in range(4):
        yield rng.normal(size=(64, 256)).astype("float32"), rng.integers(10, size=64)


def sharded_batches():
    return (jax.device_put(batch, NamedSharding(MESH, P("data"))) for batch in batches())


def loss_of(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def assert_equal(left, right):
    jax.tree.map(np.testing.assert_array_equal, left, right)


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.Dense(512, kernel_init=linen.with_partitioning(*KERNEL))(x)
        return linen.Dense(10)(linen.gelu(linen.LayerNorm()(x)))


def boxed_state():
    params = Linen().init(jax.random.key(0), np.ones((1, 256)))
    return train_state.TrainState.create(apply_fn=None, params=params, tx=UPDATE)


def new_state():
    return linen.unbox(boxed_state())


def step(state, x, y, mean=lambda it: it):
    grads = jax.grad(lambda params: loss_of(Linen().apply(params, x), y))(state.params)
    return state.apply_gradients(grads=mean(grads))


step_on_a_shard = functools.partial(step, mean=lambda it: jax.lax.pmean(it, "data"))


def with_jit():
    shardings = linen.get_sharding(jax.eval_shape(boxed_state), MESH)
    state = jax.jit(new_state, out_shardings=shardings)()
    jitted = jax.jit(step, out_shardings=shardings, donate_argnums=0)
    options = ocp.CheckpointManagerOptions(max_to_keep=2)
    with ocp.CheckpointManager(Path("jit").absolute(), options=options) as manager:
        for number, batch in enumerate(sharded_batches()):
            state = jitted(state, *batch)
            manager.save(number, args=ocp.args.StandardSave(state))
        manager.wait_until_finished()
        assert list(manager.all_steps()) == [2, 3]
        restored = manager.restore(3, args=ocp.args.StandardRestore(state))
    assert_equal(restored, state)
    assert jitted(restored, *batch).step == 5


def with_pmap():
    state, mapped = jax_utils.replicate(new_state()), jax.pmap(step_on_a_shard, "data")
    for batch in jax_utils.prefetch_to_device(map(common_utils.shard, batches()), 2):
        state = mapped(state, *batch)
    state = jax.device_get(jax_utils.unreplicate(state))
    checkpoints.save_checkpoint(Path("pmap").absolute(), state, 4)
    assert_equal(checkpoints.restore_checkpoint(Path("pmap").absolute(), state), state)


def with_shard_map():
    state, specs = jax.device_put(new_state(), NamedSharding(MESH, P())), (P(), *[P("data")] * 2)
    mapped = jax.jit(jax.shard_map(step_on_a_shard, mesh=MESH, in_specs=specs, out_specs=P()))
    for batch in sharded_batches():
        state = mapped(state, *batch)
    assert state.step == 4


@nnx.jit
def nnx_step(model, optimizer, x, y):
    optimizer.update(model, nnx.grad(lambda model: loss_of(model(x), y))(model))


def with_nnx():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(256, 512, kernel_init=nnx.with_partitioning(*KERNEL), rngs=rngs),
        nnx.BatchNorm(512, rngs=rngs),
        nnx.Dropout(0.1, rngs=rngs),
        nnx.Linear(512, 10, rngs=rngs),
    )
    optimizer = nnx.Optimizer(model, optax.MultiSteps(UPDATE, 2), wrt=nnx.Param)
    for batch in sharded_batches():
        nnx_step(model, optimizer, *batch)
    with ocp.AsyncCheckpointer(ocp.StandardCheckpointHandler()) as saver:
        saver.save(Path("nnx").absolute(), nnx.state(model))
        saver.wait_until_finished()
        restored = saver.restore(Path("nnx").absolute(), nnx.state(model))
    assert_equal(nnx.filter_state(restored, nnx.Param), nnx.state(model, nnx.Param))
    nnx.update(model, restored)
    nnx_step(model, optimizer, *batch)


with_jit()
with_pmap()
with_shard_map()
with jax.set_mesh(MESH):
    with_nnx()
