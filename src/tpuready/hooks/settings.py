"""What tpuready tells the hooks, through the environment."""

import json
import os
from functools import cache
from typing import NamedTuple

VARIABLE = "TPUREADY_SETTINGS"


class Settings(NamedTuple):
    plugin: str
    shared_folder: str
    chips: int
    shorten: bool


@cache
def settings() -> Settings:
    return Settings(**json.loads(os.environ[VARIABLE]))
