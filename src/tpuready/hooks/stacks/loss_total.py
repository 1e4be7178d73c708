"""The transformers Trainer adds up losses between two logs on the device, where that may be in
bfloat16 although the tensor says float32."""

import sys
from typing import Any

from tpuready.hooks.findings import report_finding, watching
from tpuready.hooks.location import users_line

# With 8 bits of precision, a sum of like terms can stop growing after this many.
_MOST_TERMS = 256
_ADVISED_TERMS = 32


@watching("a total of losses in bfloat16")
def check_loss_total(trainer: Any) -> None:
    args, state = trainer.args, trainer.state
    if args.device.type != "xla" or args.logging_strategy == "no":
        return
    is_by_steps = args.logging_strategy == "steps"
    updates = state.logging_steps if is_by_steps else state.max_steps // state.num_train_epochs
    terms = min(updates, state.max_steps) * args.gradient_accumulation_steps
    if terms > _MOST_TERMS and _is_float32_narrowed(args.device):
        advised = max(1, _ADVISED_TERMS // args.gradient_accumulation_steps)
        report_finding(
            "saturating-loss-total",
            "silent",
            "warning",
            "the training loss that is logged would be wrong\nthe Trainer adds up the losses of "
            f"{terms} batches between two logs, in bfloat16, where a sum can stop growing after "
            f"{_MOST_TERMS} terms; the training itself is not affected",
            f'log more often: logging_strategy="steps", logging_steps={advised}',
            users_line(sys._getframe()),
        )


def _is_float32_narrowed(device: Any) -> bool:
    # XLA_USE_BF16 is read once, so the environment does not tell.
    zero = sys.modules["torch"].zeros((), device=device)
    return "bf16[]" in sys.modules["_XLAC"]._get_xla_tensors_text([zero])
