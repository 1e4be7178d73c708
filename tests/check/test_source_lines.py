"""torch_xla writes source lines into the first programs of one process, and no others."""

from check.harness import on_every_core

_STEPS = """
model, optimizer = model_and_optimizer()
torch.manual_seed(rank)
seen = ""
for x, y in loader_of(samples(20)):
    loss = backward(model, x, y)
    program = torch_xla._XLAC._get_xla_tensors_hlo_proto([loss])
    seen += "y" if b"train.py" in program and b"backward" in program else "n"
    xm.optimizer_step(optimizer)
print(f"rank {rank}: {seen}")
"""


def test_only_the_first_rank_records_and_only_three_updates(project):
    result = project.check(on_every_core(_STEPS), "--tpu", "v5e-4")
    result.assert_ready(cores=4)
    assert "rank 0: yyynn" in result.stdout
    assert all(f"rank {rank}: nnnnn" in result.stdout for rank in range(1, 4))


def test_the_users_own_setting_stands(project):
    script = on_every_core(_STEPS, "train(0)")
    result = project.check(script, "--tpu", "v6e-1", env={"XLA_HLO_DEBUG": "1"})
    result.assert_ready(cores=1)
    assert "rank 0: yyyyy" in result.stdout
