"""Gives torch.distributed's stores ports of this rehearsal's own, on loopback.

Their usual ones (12355, 29500) are fixed, so two rehearsals, or a rehearsal and a real job, would
otherwise join each other.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from tpuready.hooks.importing import when_imported
from tpuready.hooks.settings import settings
from tpuready.hooks.wrapping import wrap

_LOOPBACK = "127.0.0.1"

_reservations: list[Any] = []


def install() -> None:
    when_imported("torch.distributed", _patch_store)


def _patch_store(distributed: Any) -> None:
    if hasattr(distributed, "TCPStore"):
        wrap(distributed.TCPStore, "__init__")(_open_store)


def _open_store(
    construct: Callable[..., None], self: Any, host_name: str, port: int, *args: Any, **options: Any
) -> None:
    if port and options.get("master_listen_fd") is None:
        port = _agree_on(port, _reserve_port())
    construct(self, _LOOPBACK, port, *args, **options)
    # Launchers hand a store's real port on to their ranks.
    _agree_on(self.port, self.port)


def _reserve_port() -> int:
    import socket

    # While it is bound and does not listen, only a server that names this port can take it.
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((_LOOPBACK, 0))
    _reservations.append(reservation)
    return int(reservation.getsockname()[1])


def _agree_on(asked: int, proposed: int) -> int:
    """The first process to propose a port in place of `asked` settles it for all."""
    link = os.path.join(settings().shared_folder, f"port-{asked}")
    with contextlib.suppress(FileExistsError):
        os.symlink(str(proposed), link)
    return int(os.readlink(link))
