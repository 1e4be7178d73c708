"""Measures what the rules add to a rehearsal, in time and in memory."""

import re

from measure import measure, own_share
from scoring import CHECK
from tables import print_head, print_row

# All notes count, although some are not for the rules.
CORES_PART = r"take_note|Habits::|Replicas::|traits_of|tpuready::rules::"


def compare_time() -> None:
    print_head(
        "a torch transformer on 4 ranks",
        "without the rules",
        "their hooks",
        "their part of the core",
        "they add",
    )
    for name, layers, epochs in (("6 layers, 3 epochs", 6, 3), ("no layers, 50 epochs", 0, 50)):
        options = ["--layers", str(layers), "--epochs", str(epochs), "--batches", "100"]
        command = [*CHECK, "--tpu", "v5e-4", "bench/watched.py", *options]
        run = measure(command)
        hooks = sum(map(float, re.findall(r"^watching (.+)", run.output, re.MULTILINE)))
        core = own_share(command, CORES_PART) * run.cpu_seconds
        rest = run.cpu_seconds - hooks - core
        print_row(
            name, *(f"{it:.2f} s" for it in (rest, hooks, core)), f"{(hooks + core) / rest:.1%}"
        )


def compare_memory() -> None:
    print_head("JAX steps on 8 cores", "tpuready's own process")
    for steps in (1_000, 20_000):
        run = measure([*CHECK, "bench/many_steps.py", str(steps)])
        print_row(f"{steps:,}", f"{run.own_bytes / 1e6:.1f} MB")


if __name__ == "__main__":
    compare_time()
    compare_memory()
