"""Sound torch_xla scripts: they must be ready, and see exact values where a TPU would give them."""

import pytest

from check.harness import on_every_core

COLLECTIVES = """
    world = xr.world_size()
    assert (world, xr.global_ordinal(), xr.host_index()) == (EXPECTED, rank, 0)

    def payload(of):
        return bytes((of * 7 + i) % 256 for i in range(of * 40_000))

    assert xm.rendezvous("empty") == [b""] * world
    assert xm.rendezvous("large", payload(rank)) == [payload(of) for of in range(world)]
    assert xm.mesh_reduce("sum", rank + 0.25, sum) == sum(of + 0.25 for of in range(world))
    assert xm.mesh_reduce("objects", {"rank": rank}, list) == [{"rank": of} for of in range(world)]

    own = (torch.arange(world, device=device) + 100 * rank).int()
    table = torch.arange(world) + 100 * torch.arange(world)[:, None]
    ring = [[of, (of + 1) % world] for of in range(world)]
    for result, expected in [
        (xm.all_reduce(xm.REDUCE_MAX, own), table[-1]),
        (xm.all_gather(own), table.flatten()),
        (xm.all_gather(own, pin_layout=False), table.flatten()),
        (xm.reduce_scatter(xm.REDUCE_SUM, own, 1.0, 0, world), table.sum(0)[rank : rank + 1]),
        (xm.all_to_all(own, 0, 0, world), table[:, rank]),
        (xm.collective_permute(own, ring), table[rank - 1]),
    ]:
        assert result.cpu().equal(expected.int()), (result, expected)
"""


@pytest.mark.parametrize(
    ("target", "cores", "main"),
    [
        ("v5e-8", 8, 'torch_xla.launch(train, start_method="fork")'),
        ("v3-8", 8, 'torch_xla.distributed.xla_multiprocessing.spawn(train, start_method="fork")'),
        ("v4-8", 4, "torch_xla.launch(train)"),
    ],
)
def test_collectives_are_exact_on_every_rank(project, target, cores, main):
    script = on_every_core(COLLECTIVES.replace("EXPECTED", str(cores)), main)
    project.check(script, "--tpu", target).assert_ready(cores)


def test_what_the_master_does_alone_is_no_error(project):
    result = project.check(
        on_every_core("""
        model, optimizer = model_and_optimizer()
        xm.broadcast_master_param(model)
        torch.manual_seed(rank)
        for x, y in loader_of(samples(12)):
            loss = backward(model, x, y)
            if rank == 0:
                print("loss", loss.item())  # HERE
            xm.optimizer_step(optimizer)
        if xm.is_master_ordinal():
            xm.save(model.state_dict(), "model.pt")
            xm.rendezvous("saved")
        else:
            xm.rendezvous("saved")
        assert all(weight.isfinite().all() for weight in torch.load("model.pt").values())
        """)
    )
    result.only_finding("ready", "host-read")
    assert result.report["devices"]["used"] == 8
    assert sum(line.startswith("loss ") for line in result.stdout.splitlines()) == 3
    assert [change["action"] for change in result.report["held_back"]["files"]] == ["created"]
    assert not (project.folder / "model.pt").exists()
    assert result.report["hbm"]["fit"] == "fits"


def test_made_up_values_are_plausible_and_follow_the_data(project):
    project.check(
        on_every_core("""
        torch.manual_seed(0)
        model, optimizer = model_and_optimizer()
        same = torch.ones(64, 300).to(device)
        own = torch.full((64, 300), float(rank)).to(device)
        labels = (torch.arange(64) % 10).to(device)

        def distinct(tensor):
            return xm.mesh_reduce("distinct", tensor.sum().item(), lambda each: len(set(each)))

        assert (distinct(model(same)), distinct(model(own))) == (1, 8)
        for _ in range(3):
            loss = backward(model, own, labels)
            xm.optimizer_step(optimizer, barrier=True)
            assert not loss.isnan().item()
            if not 0 < loss.item() < 20:
                sys.exit("an implausible loss")
        assert distinct(model[0].weight) == 1

        logits = model(own)
        chances = xm.all_gather(logits.softmax(-1)).cpu()
        choices = xm.all_gather(logits.argmax(-1)).cpu()
        assert chances.sum(-1).allclose(torch.ones(512))
        assert choices.equal(chances.argmax(-1))
        assert xm.all_gather(labels).cpu().equal(labels.cpu().repeat(8))

        backward(model, own, labels)
        optimizer.step()
        assert distinct(model[0].weight) == 8
        """)
    ).assert_ready()


def test_convolutions_pooling_profiler_and_compilation_cache(project):
    result = project.check(
        on_every_core("""
        import torch_xla.debug.profiler as profiler
        xr.initialize_cache("cache")
        layers = torch.nn.Conv2d(3, 64, 3), torch.nn.BatchNorm2d(64), torch.nn.MaxPool2d(3, 2)
        model = torch.nn.Sequential(*layers).to(device)
        profiler.start_trace("trace")
        with torch.autocast("xla", torch.bfloat16):
            loss = model(torch.rand(16, 3, 224, 224, device=device)).mean()
        loss.backward()
        torch_xla.sync(wait=True)
        profiler.stop_trace()
        assert loss.isfinite().item()
        assert xm.get_memory_info()["bytes_limit"] == 31.25 * 2**30
        """),
        "--tpu",
        "v6e-1",
    )
    result.assert_ready(1)
    assert "convolution" in result.report["rehearsal"]["uncomputed_ops"]
    assert [path.name for path in project.folder.iterdir()] == ["train.py"]


def test_one_core_of_eight_is_a_warning(project):
    result = project.check(
        on_every_core(
            """
            total = torch.ones(3, device=device).sum()
            torch_xla.sync()  # HERE
            """,
            main="torch_xla.launch(train, debug_single_process=True)",
        )
    )
    assert result.only_finding("ready", "one-core")["kind"] == "one-core"
    assert result.report["devices"] == {"available": 8, "used": 1}
