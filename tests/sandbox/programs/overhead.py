"""Measures what the sandbox adds to the frameworks' imports and to a single stat."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from tpuready.sandbox import Sandbox

ROUNDS = 7
WORKLOADS = {
    "import torch, torch_xla, transformers": ("import torch, torch_xla, transformers", 1),
    "stat of a library file": ("for _ in range(100_000): os.stat(os.__file__)", 100_000),
}
# Processor time, which other work on the machine disturbs less than it does the clock.
TIMED = "import os, time\nstart = time.process_time()\n{}\nprint(time.process_time() - start)"


def main():
    env = {**os.environ, "TPU_SKIP_MDS_QUERY": "1"}
    for name, (code, count) in WORKLOADS.items():
        command = [sys.executable, "-c", TIMED.format(code)]
        bare, inside = [], []
        for _ in range(ROUNDS):
            bare.append(float(subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL)))
            with Sandbox(env) as sandbox, tempfile.TemporaryFile() as output:
                sandbox.start(command, env, output.fileno(), subprocess.DEVNULL)
                while sandbox.poll() is None:
                    time.sleep(0.05)
                output.seek(0)
                inside.append(float(output.read()))
        before, after = (statistics.median(times) / count for times in (bare, inside))
        print(f"{name}: {before:.3g} s bare, {after:.3g} s inside ({after / before - 1:+.1%})")


if __name__ == "__main__":
    main()
