from check.harness import on_every_core


def test_uneven_shards_hang_at_the_optimizer_step(project):
    result = project.check(
        on_every_core("""
        model, optimizer = model_and_optimizer()
        data = samples(8 * 4 * 12 + 3)
        loader = loader_of(Subset(data, range(rank, len(data), 8)))
        for epoch in range(2):
            for x, y in loader:
                backward(model, x, y)
                xm.optimizer_step(optimizer)  # HERE
            xm.rendezvous("epoch")
        """)
    )
    finding = result.only_finding("fails", "uneven-batches")
    assert finding["kind"] == "hang"
    assert "cores 0-2 have 13 batches and cores 3-7 have 12 batches" in finding["message"]
    assert "cores 0-2 wait in the all-reduce of 4 arrays" in finding["message"]
    assert result.report["rehearsal"]["runs"] == 2


def test_a_collective_after_the_others_have_finished(project):
    result = project.check(
        on_every_core("""
        xm.rendezvous("all")
        if rank == 5:
            xm.rendezvous("alone")  # HERE
        """)
    )
    message = result.only_finding("fails", "deadlock")["message"]
    assert "core 5 waits in the all-reduce" in message
    assert "cores 0-4, 6-7 have finished" in message


def test_the_first_slip_is_named_and_not_the_last_wait(project):
    project.check(
        on_every_core("""
        if rank == 0:
            xm.rendezvous("master")  # HERE
        for _ in range(3):
            xm.rendezvous("all")
        """),
        "--tpu",
        "v3-8",
    ).only_finding("fails", "deadlock")


def test_collectives_that_disagree(project):
    result = project.check(
        on_every_core("""
        if rank < 6:
            total = xm.all_reduce(xm.REDUCE_SUM, torch.ones(3, device=device))
        else:
            total = xm.all_reduce(xm.REDUCE_SUM, torch.ones(4, device=device))  # HERE
        total.cpu()
        """)
    )
    message = result.only_finding("fails", "deadlock")["message"]
    assert "cores 0-5 wait in the all-reduce of f32[3]" in message
    assert "cores 6-7 wait in the all-reduce of f32[4]" in message


def test_a_wait_on_the_host_is_only_suspected(project):
    result = project.check(
        on_every_core("""
        xm.rendezvous("first")  # HERE
        if rank == 1:
            time.sleep(1000)
        xm.rendezvous("second")
        """),
        *("--tpu", "v5e-4", "--budget", "45"),
    )
    message = result.only_finding("inconclusive", "out-of-time")["message"]
    assert "not seen: validation, saving" in message
    assert "core 1: slow or stuck on the host" in message


def test_a_reduced_value_that_the_master_alone_reads(project):
    script = on_every_core("""
        total = xm.all_reduce(xm.REDUCE_SUM, torch.ones(3, device=device))
        doubled = total * 2
        if rank == 0:
            print(doubled.sum().item())  # HERE
        torch_xla.sync()
        """)
    finding = project.check(script, "--tpu", "v5e-4").only_finding("fails", "deadlock")
    assert "core 0 ran the collective" in finding["message"]
