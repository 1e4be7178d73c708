"""Flax, Optax, Orbax and torchax, as their users write them."""

from pathlib import Path

SCRIPTS = Path(__file__).with_name("jax_stacks")


def rehearse(project, name):
    result = project.check((SCRIPTS / name).read_text(), "--tpu", "v5e-4")
    result.assert_ready(4)
    assert [path.name for path in project.folder.iterdir()] == ["train.py"]
    paths = (Path(file["path"]) for file in result.report["held_back"]["files"])
    return {path.relative_to(project.folder).parts[0] for path in paths}


def test_flax_trains_in_every_style_and_restores_its_checkpoints(project):
    assert rehearse(project, "with_flax.py") == {"jit", "pmap", "nnx"}


def test_torchax_trains_and_restores_its_checkpoint(project):
    assert rehearse(project, "with_torchax.py") == {"saved"}
