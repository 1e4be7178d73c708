"""Hooks for the libraries that people put on top of torch_xla."""

from tpuready.hooks.stacks import accelerate, checkpoints, ddp, distributed, lightning, transformers


def install() -> None:
    accelerate.install()
    checkpoints.install()
    ddp.install()
    distributed.install()
    lightning.install()
    transformers.install()
