"""Times a command, and watches the memory and processor time of all its processes."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    """The highest sum of proportional set sizes, sampled."""
    output: str
    cpu_seconds: float
    own_bytes: int
    """The highest resident size of the command's first process."""


class TooLarge(Exception):
    pass


def memory_to_spare() -> int:
    return int(psutil.virtual_memory().available * 0.8)


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(command: Sequence[str], env: Mapping[str, str] | None = None) -> Measurement:
    limit, peak, started = memory_to_spare(), 0, time.perf_counter()
    own, cpu_before = 0, _cpu_seconds_of_children()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            command, env={**os.environ, **(env or {})}, stdout=output, stderr=output
        )
        while process.poll() is None:
            sampled, total = time.perf_counter(), 0
            family = _family(process)
            for member in family:
                with contextlib.suppress(psutil.Error):
                    memory = member.memory_full_info()
                    total += memory.pss
                    own = max(own, memory.rss if member is process else 0)
            peak = max(peak, total)
            if total > limit * 1.1:
                for member in family:
                    member.kill()
                process.wait()
                raise TooLarge
            # Sampling takes processor time from what it measures: keep that to a twentieth.
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(max(0.05, 20 * (time.perf_counter() - sampled)))
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} ended with {process.returncode}:\n{text}")
    return Measurement(seconds, peak, text, _cpu_seconds_of_children() - cpu_before, own)


def own_share(command: Sequence[str], ours: str = r"\A\s*tpuready|/libtpuready_") -> float:
    """The part of perf's samples that match: by default, those in tpuready's own processes, or with
    one of its libraries on the stack."""
    with tempfile.NamedTemporaryFile() as data:
        record = ["perf", "record", "--quiet", "-F", "99", "-g", "-o", data.name, "--"]
        subprocess.run([*record, *command], check=True, capture_output=True)
        script = ["perf", "script", "-i", data.name, "-F", "comm,ip,sym,dso"]
        listing = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    samples = listing.strip().split("\n\n")
    return sum(re.search(ours, sample) is not None for sample in samples) / len(samples)
