from check.harness import on_every_core


def test_training_passes_keep_their_head_and_true_tail_and_others_stay_whole(project):
    result = project.check(
        on_every_core("""
        model, optimizer = model_and_optimizer()
        torch.manual_seed(rank)
        loader = loader_of(samples(4 * 1001 + 3), num_workers=1, persistent_workers=True)
        for epoch in range(2):
            seen = []
            for step, (x, y) in enumerate(loader):
                backward(model, x, y)
                if (step + 1) % 4 == 0 or step + 1 == len(loader):
                    xm.optimizer_step(optimizer)
                assert y[0].item() == step * 4 % 10
                seen.append((step, len(x)))
            xm.master_print("steps", len(loader), [step for step, _ in seen], seen[-1][1])
            xm.master_print("rows", sum(len(x) for x, _ in loader_of(samples(150))))
        """),
        "--tpu",
        "v5e-4",
    )
    result.assert_ready(4)
    assert result.stdout.splitlines()[:4] == [
        f"steps 1002 {[*range(12), 1000, 1001]} 3",
        "rows 150",
        f"steps 1002 {[*range(8), 1000, 1001]} 3",
        "rows 150",
    ]


def test_unsized_loaders_and_those_that_a_library_counts_stay_whole(project):
    library = """
        def fit(loader, step):
            return len([step(batch) for batch in loader])
    """
    project.write(library, "site-packages/trainer.py")
    result = project.check(
        on_every_core("""
        sys.path.append("site-packages")
        import trainer

        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                return zip(*samples(80).tensors)

        model, optimizer = model_and_optimizer()

        def step(batch):
            backward(model, *batch)
            xm.optimizer_step(optimizer)

        assert len([step(batch) for batch in loader_of(Stream())]) == 20
        assert trainer.fit(loader_of(samples(80)), step) == 20
        """),
        "--tpu",
        "v5e-1",
    )
    result.assert_ready(1)
    assert result.report["rehearsal"]["skipped_batches"] == 0
    assert result.report["rehearsal"]["runs"] == 1


COUNTS_ITS_OWN_STEPS = """
    model, optimizer = model_and_optimizer()
    steps = 0
    for x, y in loader_of(samples(4 * BATCHES)):
        backward(model, x, y)
        xm.optimizer_step(optimizer)
        steps += 1
        time.sleep(0.05)
    assert steps == BATCHES  # HERE
"""


def test_an_error_that_skipping_caused_is_withdrawn(project):
    script = on_every_core(COUNTS_ITS_OWN_STEPS.replace("BATCHES", "20"))
    result = project.check(script, "--tpu", "v5e-1")
    result.assert_ready(1)
    assert result.report["rehearsal"]["runs"] == 2


def test_an_error_that_cannot_be_confirmed_in_time_is_inconclusive(project):
    script = on_every_core(COUNTS_ITS_OWN_STEPS.replace("BATCHES", "5000"))
    result = project.check(script, "--tpu", "v5e-1", "--budget", "45")
    assert "not confirmed" in result.only_finding("inconclusive", "exception")["message"]


def test_branches_that_wait_for_a_step_are_taken_and_schedules_advance(project):
    result = project.check(
        on_every_core("""
        model, optimizer = model_and_optimizer()
        torch.manual_seed(rank)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 100)
        every = {"save": 300}
        for step, (x, y) in enumerate(loader_of(samples(4000))):
            backward(model, x, y)
            xm.optimizer_step(optimizer)
            schedule.step()
            if (step + 1) % every["save"] == 0:
                xm.master_print("saving at", step)
            if step == 700:
                break
        xm.master_print("stopped at", step, schedule.last_epoch)

        count = 0
        for x, y in loader_of(samples(4000)):
            backward(model, x, y)
            xm.optimizer_step(optimizer)
            count += 1
            if count % 20 == 0:
                xm.rendezvous("validate")
                xm.master_print("validating at", count)

        pairs = zip(loader_of(samples(80)), loader_of(samples(40)))
        for step, ((x, y), _) in enumerate(pairs):
            backward(model, x, y)
            xm.optimizer_step(optimizer)
        xm.master_print("zipped", step)
        """),
        "--tpu",
        "v5e-4",
    )
    result.assert_ready(4)
    expected = ["saving at 299", "stopped at 700 701", "validating at 20", "zipped 9"]
    assert result.stdout.splitlines()[:4] == expected
    assert result.report["rehearsal"]["launches"] < 4 * 80
