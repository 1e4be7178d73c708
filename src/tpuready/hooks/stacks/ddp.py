"""Finds the option of DistributedDataParallel under which torch_xla drops a sum of gradients."""

import sys
from collections.abc import Callable
from typing import Any

from tpuready.hooks.findings import report_finding, watching
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import users_line
from tpuready.hooks.wrapping import wrap


def install() -> None:
    when_imported("torch.nn.parallel.distributed", _watch_ddp)


def _watch_ddp(module: Any) -> None:
    @wrap(module.DistributedDataParallel, "__init__")
    def _(construct: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        _check_buckets(self)


@watching("gradients that DDP leaves unsummed")
def _check_buckets(ddp: Any) -> None:
    if ddp.gradient_as_bucket_view and ddp.device_type == "xla" and ddp.process_group.size() > 1:
        # It becomes an error where the weights are seen to drift apart.
        report_finding(
            "ddp-bucket-view",
            "silent",
            "warning",
            "some weights would be trained on each core's own batches alone\nwith "
            "gradient_as_bucket_view=True, the last gradient that goes into a bucket does not get "
            "the bucket's sum back in torch_xla",
            "leave gradient_as_bucket_view out",
            users_line(sys._getframe()),
        )
