"""Moving a torch module to an XLA device makes new parameters. Whatever held the old ones keeps
them: an optimizer, or a second layer that shared them."""

import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tpuready.hooks.findings import report_finding, watching
from tpuready.hooks.location import Location, users_line
from tpuready.hooks.worker import current_worker
from tpuready.hooks.wrapping import wrap


class Move(NamedTuple):
    module: "weakref.ref[Any]"
    location: Location | None
    ties: list[list[str]]
    """The names of each parameter that had several."""
    old: "weakref.WeakValueDictionary[int, Any]"
    """The parameters from before, by id, for as long as something holds them."""
    new: "weakref.WeakValueDictionary[int, Any]"


def watch_moves(module: Any) -> None:
    @wrap(module.Module, "to")
    def _(to: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        before: list[tuple[str, Any]] = []
        _list_parameters(self, before)
        result = to(self, *args, **kwargs)
        _note_move(self, before)
        return result


@watching("weights that lose their ties")
def _list_parameters(module: Any, into: list[tuple[str, Any]]) -> None:
    into += module.named_parameters(remove_duplicate=False)


@watching("weights that lose their ties")
def _note_move(module: Any, before: list[tuple[str, Any]]) -> None:
    first = next(module.parameters(), None)
    if not before or before[0][1].is_xla or first is None or not first.is_xla:
        return
    names: dict[int, list[str]] = defaultdict(list)
    for name, parameter in before:
        names[id(parameter)].append(name)
    ties = [group for group in names.values() if len(group) > 1]
    moves = current_worker().moves
    moves[:] = [move for move in moves if move.module() is not None]
    old = weakref.WeakValueDictionary({id(parameter): parameter for _, parameter in before})
    new = weakref.WeakValueDictionary({id(it): it for it in module.parameters()})
    moves.append(Move(weakref.ref(module), users_line(sys._getframe()), ties, old, new))


def names_of(parameters: Iterable[Any]) -> list[str]:
    """Empty for one that is in no module that was moved."""
    modules = filter(None, (move.module() for move in current_worker().moves))
    names = {id(it): name for module in modules for name, it in module.named_parameters()}
    return [names.get(id(parameter), "") for parameter in parameters]


def check_moves(parameters: list[Any], made_at: Location | None) -> None:
    """For an optimizer's first update, by which time a script has tied its weights again."""
    trained = set(map(id, parameters))
    on_host = {id(it) for it in parameters if not it.is_xla and it.grad is None}
    for move in current_worker().moves:
        if (module := move.module()) is None:
            continue
        if stale := on_host.intersection(move.old):
            report_finding(
                "stale-optimizer",
                "silent",
                "error",
                f"this optimizer would never change the model\n{len(stale)} of its "
                f"{len(parameters)} parameters are those from before the move to the device, "
                "which made new ones",
                "move the model to the device first, and make the optimizer afterwards",
                made_at,
            )
        now = dict(module.named_parameters(remove_duplicate=False))
        for names in move.ties:
            copies = {id(now[name]) for name in names if name in now}
            if len(copies) > 1 and copies & trained:
                report_finding(
                    "weights-untied",
                    "silent",
                    "error",
                    f"{' and '.join(names[:2])} share one weight, and the move to the device "
                    "gives each its own\nthey would be trained apart",
                    "tie the weights again after the move, before the optimizer is made",
                    move.location,
                )
                break


def check_round_trip(parameters: list[Any]) -> None:
    """For a later update: the last move may have been of a model that was on the device before."""
    *earlier, last = current_worker().moves
    module = last.module()
    held = set(map(id, parameters)) - set(last.new)
    if module is not None and any(it.module() is module and held & set(it.new) for it in earlier):
        report_finding(
            "stale-optimizer",
            "silent",
            "error",
            "from here on, the optimizer would not change the model\nthe move to the host and "
            "back makes new parameters, and the optimizer keeps the old ones",
            "leave the model on the device, and save it with xm.save(model.state_dict(), path)",
            last.location,
        )
