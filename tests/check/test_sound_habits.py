"""Scripts that come near a rule, and are sound. The gallery has those that break each."""

import pytest

from check.harness import on_every_core

FOUR = ("--tpu", "v5e-4")


@pytest.mark.parametrize("flags", [FOUR, ("--tpu", "v3-8", "--placeholders")])
def test_a_careful_training_script_raises_no_alarm(project, flags):
    script = on_every_core("""
        model = torch.nn.Sequential(
            torch.nn.Linear(300, 400), torch.nn.BatchNorm1d(400), torch.nn.Dropout(0.1),
            torch.nn.Linear(400, 10),
        ).to(device)
        xm.broadcast_master_param(model)
        torch_xla.manual_seed(rank, device)
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
        data = samples(8 * 4 * 50 + 16)
        loader = loader_of(data, sampler=DistributedSampler(data, xr.world_size(), rank))
        held_out = samples(64)
        held_out = loader_of(held_out, sampler=DistributedSampler(held_out, xr.world_size(), rank))
        losses, best = [], 0
        for epoch in range(3):
            model.train()
            for step, (x, y) in enumerate(loader):
                loss = backward(model, x, y)
                if step % 2 == 1:
                    for it in model.parameters():
                        it.grad = xm.all_reduce(xm.REDUCE_SUM, it.grad)
                    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
                    schedule.step()
                losses.append(loss.detach())
                xm.add_step_closure(lambda it: xm.master_print(it.item()), (loss,))
                if step % 20 == 0 and rank == 0 and not loss.isfinite():
                    raise ValueError
            model.eval()
            with torch.no_grad():
                correct = sum((model(x).argmax(1) == y).sum().item() for x, y in held_out)
            correct = xm.mesh_reduce("correct", correct, sum)
            for size in range(6):
                xm.rendezvous("sizes", bytes(7 * epoch + size))
            xm.master_print(correct)
            if correct > best:
                best = correct
                xm.save(model.state_dict(), "best.pt")
                xm.rendezvous("saved")
        """)
    project.check(script, *flags).assert_ready(cores=4 if flags == FOUR else 8)


def test_buckets_a_bounded_store_and_a_trip_to_the_host_are_sound(project):
    script = on_every_core("""
        import collections
        model, optimizer = model_and_optimizer()
        recent = collections.deque(maxlen=12)
        data = samples(4 * 4 * 400)
        loader = loader_of(data, sampler=DistributedSampler(data, 4, rank))
        for step, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            size = (step * 7 + step // 3) % 3 + 2
            backward(model, x[:size], y[:size])
            recent.append(x[:1, :1].repeat(4096, 4096))
            xm.optimizer_step(optimizer)
        if rank == 0:
            model.load_state_dict({name: it.cpu() for name, it in model.state_dict().items()})
        for x, y in loader:
            optimizer.zero_grad()
            backward(model, x, y)
            xm.optimizer_step(optimizer)
        """)
    result = project.check(script, *FOUR)
    assert result.report["verdict"] == "ready", result
    assert result.codes == [], result


def test_a_model_for_each_core_is_only_a_warning(project):
    script = on_every_core("""
        model, optimizer = model_and_optimizer()
        for x, y in loader_of(Subset(samples(160), range(rank, 160, 4))):
            optimizer.zero_grad()
            backward(model, x, y)
            optimizer.step()  # HERE
        xm.save(model.state_dict(), f"fold-{rank}.pt", master_only=False)
        """)
    project.check(script, *FOUR).only_finding("ready", "gradients-not-reduced")


def test_a_branch_that_happened_to_agree_is_a_warning(project):
    script = on_every_core("""
        own = (torch.tensor(rank + 1.0).to(device) * 2).item()
        if own > 0:  # HERE
            xm.rendezvous("saved")
        """)
    project.check(script, *FOUR).only_finding("ready", "per-core-branch")


def test_a_watcher_that_fails_leaves_the_script_and_the_other_rules_alone(project):
    script = on_every_core("""
        class Sampler(DistributedSampler):
            rank = property(lambda self: OddRank(), lambda self, value: None)

        class OddRank:
            __index__ = lambda self: rank
            __int__ = lambda self: 1 / 0

        model, optimizer = model_and_optimizer()
        data = samples(160)
        for x, y in loader_of(data, sampler=Sampler(data, 4, rank)):
            backward(model, x, y).item()
            xm.optimizer_step(optimizer)
        print("trained")
        """)
    result = project.check(script, *FOUR)
    assert (result.report["verdict"], result.codes) == (
        "inconclusive",
        ["rule-failed", "host-read"],
    )
    assert result.stdout.count("trained") == 4


def test_sharded_and_stateful_jax_programs_raise_no_alarm(project):
    project.check(
        """
        import jax, jax.numpy as jnp, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        mesh = Mesh(np.array(jax.devices()), ("cores",))
        put = lambda array, *axes: jax.device_put(array, NamedSharding(mesh, P(*axes)))
        random = lambda *shape: np.random.randn(*shape).astype("float32")

        def loss(weights, x):
            return jnp.sum(jnp.tanh(x @ weights[0]) @ weights[1] @ weights[2]) ** 2

        @jax.jit
        def step(weights, x):
            return jax.tree.map(lambda w, g: w - g, weights, jax.grad(loss)(weights, x))

        # Tensor parallel, where every core has the batch; then each weight in shards, from zeros.
        weights = [put(random(16, 128), None, "cores"), put(random(128, 16), "cores")]
        weights.append(put(random(16, 16)))
        for _ in range(4):
            weights = step(weights, put(random(16, 16)))
        weights = [put(np.zeros((16, 16), "float32"), "cores") for _ in range(3)]
        for _ in range(4):
            weights = step(weights, put(random(32, 16), "cores"))

        # A recurrent state that starts alike, and goes each core's own way.
        run = jax.pmap(lambda state, a, b, x: jnp.tanh(state @ a + x @ b))
        state, a, b = np.zeros((8, 4, 16), "float32"), *np.stack([random(2, 16, 16)] * 8, 1)
        for _ in range(4):
            state = run(state, a, b, random(8, 4, 16))
        """
    ).assert_ready()
