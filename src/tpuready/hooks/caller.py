"""Finds the rank, and the user's line, on whose behalf a framework is at work."""

import sys

from tpuready.hooks.location import Location, users_line
from tpuready.hooks.worker import Worker, current_worker

ranks: list[Worker] = []
"""Those that a launcher has started in this process."""

_main = current_worker()


def caller() -> tuple[Worker, Location | None]:
    worker, location = current_worker(), users_line(sys._getframe())
    if location is None and len(ranks) <= 1:
        # The backward pass runs on autograd's thread, while the rank's waits in backward().
        worker = ranks[0] if ranks else _main
        location = users_line(sys._current_frames().get(worker.thread))
    return worker, location
