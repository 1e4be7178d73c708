"""Hooks for the libraries that people put on top of torch_xla."""

from tpuready.hooks.stacks import accelerate, checkpoints, distributed, lightning, transformers


def install() -> None:
    accelerate.install()
    checkpoints.install()
    distributed.install()
    lightning.install()
    transformers.install()
