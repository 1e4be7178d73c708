"""Measures what the rules add to a rehearsal, in time and in memory."""

from measure import measure, own_share
from scoring import CHECK
from tables import print_head, print_row

ROUNDS = 3

# What the core does for the rules, whether or not a hook is watching.
CORES_PART = r"Habits::|Replicas::|traits_of|tpuready::rules::"


def compare_time() -> None:
    print_head("4 ranks", "unwatched", "watched", "hooks add", "the core's part")
    for name, layers, epochs in (("6 layers, 3 epochs", 6, 3), ("no layers, 50 epochs", 0, 50)):
        options = ["--layers", str(layers), "--epochs", str(epochs), "--batches", "100"]
        command = [*CHECK, "--tpu", "v5e-4", "bench/watched.py", *options]
        pairs = [(measure([*command, "--unwatched"]), measure(command)) for _ in range(ROUNDS)]
        bare, watched = (min(run.cpu_seconds for run in runs) for runs in zip(*pairs, strict=True))
        shares = f"{watched / bare - 1:+.1%}", f"{own_share(command, CORES_PART):.1%}"
        print_row(name, f"{bare:.1f} s", f"{watched:.1f} s", *shares)


def compare_memory() -> None:
    print_head("JAX steps on 8 cores", "tpuready's own process")
    for steps in (1_000, 20_000):
        run = measure([*CHECK, "bench/many_steps.py", str(steps)])
        print_row(f"{steps:,}", f"{run.own_bytes / 1e6:.1f} MB")


if __name__ == "__main__":
    compare_time()
    compare_memory()
