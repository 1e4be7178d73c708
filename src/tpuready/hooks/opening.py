"""Remembers the user's line that opened the TPU. The failure that it causes comes much later."""

import os
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from tpuready.hooks.findings import report_finding
from tpuready.hooks.importing import when_imported
from tpuready.hooks.location import Location, outwards, users_line
from tpuready.hooks.wrapping import wrap


class Opening(NamedTuple):
    by: Literal["TorchXla", "Launch", "Jax"]
    location: Location | None


_by_torch_xla: Opening | None = None
_by_jax: Opening | None = None
_by_parent: Opening | None = None
_jax_was_refused = False
_torch_xla_pid = 0


def install() -> None:
    when_imported("torch_xla._internal.tpu", _watch_torch_xla)
    when_imported("jax._src.xla_bridge", _watch_jax)


def opening() -> Opening | None:
    """The first that succeeded, here or in the process that started this one."""
    return _by_parent or _by_jax or (_by_torch_xla if torch_xla_is_open() else None)


def inherit(parents: Opening | None) -> None:
    global _by_parent
    _by_parent = parents


def torch_xla_is_open() -> bool:
    return _by_torch_xla is not None and sys.modules["_XLAC"]._xla_runtime_is_initialized()


def is_fork_of_holder() -> bool:
    return torch_xla_is_open() and _torch_xla_pid != os.getpid()


def was_refused() -> bool:
    return _jax_was_refused or (_by_torch_xla is not None and not torch_xla_is_open())


def _watch_torch_xla(tpu: Any) -> None:
    # A version without the class is reported as unsupported, by the hooks that need it.
    if not hasattr(tpu, "TpuPlugin"):
        return

    # torch_xla asks for these once, on the thread that makes its client.
    @wrap(tpu.TpuPlugin, "client_create_options")
    def _(options: Callable[..., Any], self: Any) -> Any:
        global _by_torch_xla, _torch_xla_pid
        _torch_xla_pid = os.getpid()
        callers = {frame.f_code.co_name for frame in outwards(sys._getframe())}
        # A rank is meant to open it, so no line is to blame.
        location = None if "initialize_multiprocess" in callers else users_line(sys._getframe())
        by_launch = "initialize_singleprocess" in callers
        _by_torch_xla = Opening("Launch" if by_launch else "TorchXla", location)
        if _by_jax and location:
            report_finding(
                "jax-before-torch-xla",
                "hang",
                "warning",
                "JAX opens the TPU at this line, before torch_xla does in the same process\n"
                "torch_xla's authors warn that its work then hangs",
                "call torch_xla.device() first, or keep JAX on the CPU with "
                'jax.config.update("jax_platforms", "cpu")',
                _by_jax.location,
            )
        return options(self)


def _watch_jax(xla_bridge: Any) -> None:
    def open_tpu(make_client: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        global _by_jax, _jax_was_refused
        _jax_was_refused = True
        client = make_client(*args, **kwargs)
        _jax_was_refused = False
        if not torch_xla_is_open():
            _by_jax = Opening("Jax", users_line(sys._getframe()))
        return client

    owner = xla_bridge if hasattr(xla_bridge, "make_tpu_client") else xla_bridge.xla_client
    wrap(owner, "make_tpu_client")(open_tpu)
