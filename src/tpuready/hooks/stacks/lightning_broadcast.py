"""Lightning broadcasts an object as an all-reduce of each core's own pickle, without padding."""

import io
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from tpuready.hooks.findings import report_finding
from tpuready.hooks.location import is_own_file, is_users_frame, outwards, users_line

_FIX_FOR_OWN_CALL = (
    "broadcast a tensor of the same shape on every core, or use "
    "xm.mesh_reduce(tag, value, lambda values: values[0]), which pads"
)
_FIX_FOR_LIGHTNINGS_CALL = (
    "give every core the same path: set ModelCheckpoint(dirpath=...) and the logger's version"
)


def broadcast_padded(broadcast: Callable[..., Any], strategy: Any, obj: Any, src: int = 0) -> Any:
    torch = sys.modules["torch"]
    if isinstance(obj, torch.Tensor) or not strategy._launched:
        return broadcast(strategy, obj, src)
    pickled = io.BytesIO()
    torch.save(obj, pickled)
    lengths = _lengths_on_every_core(strategy, pickled.tell())
    if min(lengths) == max(lengths):
        return broadcast(strategy, obj, src)

    _report(lengths, src, sys._getframe())
    padded = bytearray(pickled.getvalue().ljust(max(lengths), b"\0"))
    received = broadcast(strategy, torch.tensor(padded, dtype=torch.float), src)
    return torch.load(io.BytesIO(received[: lengths[src]].byte().numpy()))


def _lengths_on_every_core(strategy: Any, own: int) -> list[int]:
    # On the device, so that a core which never comes is still a proved deadlock. The extra
    # dimension keeps it from passing for a barrier's all-reduce.
    torch, xla_model = sys.modules["torch"], sys.modules["torch_xla.core.xla_model"]
    lengths = torch.zeros(1, strategy.world_size, dtype=torch.int32)
    lengths[0, strategy.global_rank] = own
    summed = [lengths.to(strategy.root_device)]
    xla_model.all_reduce(xla_model.REDUCE_SUM, summed)
    return list(summed[0].cpu()[0].tolist())


def _report(lengths: list[int], root: int, frame: FrameType) -> None:
    is_cut = lengths[root] > min(lengths)
    is_own_call = _is_called_by_user(frame)
    # Lightning numbers its folder one higher on the other cores, in a script with no fault.
    if not is_cut and not is_own_call:
        return
    other = lengths.index(min(lengths) if is_cut else max(lengths))
    headline = (
        "the broadcast object does not fit in what the other cores pass"
        if is_cut
        else "the cores pass objects of different sizes to a broadcast"
    )
    outcome = "the object cannot arrive whole" if is_cut else "the rehearsal padded it with zeros"
    report_finding(
        "unequal-broadcast",
        "hang",
        "error" if is_cut else "warning",
        f"{headline}\nLightning sums each core's own pickle without padding: core {root} sends "
        f"{lengths[root]} bytes and core {other} has {lengths[other]}, so {outcome}",
        _FIX_FOR_OWN_CALL if is_own_call else _FIX_FOR_LIGHTNINGS_CALL,
        users_line(frame),
    )


def _is_called_by_user(frame: FrameType) -> bool:
    for caller in outwards(frame):
        if not is_own_file(caller.f_code.co_filename) and caller.f_code.co_name != "broadcast":
            return is_users_frame(caller)
    return False
