"""Finds validation metrics that a LightningModule logs from one core's shard alone."""

import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks.findings import report_finding, watching
from tpuready.hooks.location import users_line
from tpuready.hooks.wrapping import wrap


def watch_logging(module: Any) -> None:
    @wrap(module.LightningModule, "log")
    def _(
        log: Callable[..., None], self: Any, name: str, value: Any, *args: Any, **kw: Any
    ) -> None:
        log(self, name, value, *args, **kw)
        if not args and not kw.get("sync_dist") and not kw.get("rank_zero_only"):
            _judge(self, value)


@watching("metrics of one shard")
def _judge(module: Any, value: Any) -> None:
    trainer = module._trainer
    # A torchmetrics Metric gathers its own state, and a plain number may be no result at all.
    if (
        module._current_fx_name in ("validation_step", "test_step")
        and getattr(value, "is_xla", False)
        and trainer.world_size > 1
        and trainer._accelerator_connector.use_distributed_sampler
    ):
        report_finding(
            "shard-metric",
            "silent",
            "warning",
            "this reports one core's result as the whole\nwhat is logged here covers only the "
            "first core's shard of the data, and so do checkpoints that monitor it",
            "pass sync_dist=True",
            users_line(sys._getframe()),
        )
