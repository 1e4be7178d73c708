import subprocess
import sys
import time

import pytest

from tpuready.hooks.futex import is_deadlocked

LOADER = """
import threading, time
from torch.utils.data import DataLoader

lock = threading.Lock()

class Samples(list):
    def __getitem__(self, index):
        {fetch}

holder = threading.Thread(target=lock.acquire)
holder.start()
holder.join()
list(DataLoader(Samples(range(4)), num_workers=2, collate_fn=list)){mark}
"""


@pytest.mark.parametrize(
    ("wait", "is_proved"),
    [
        ("threading.Event().wait()", True),
        ("threading.Thread(target=queue.Queue().get).start(); queue.Queue().get()", True),
        ("threading.Event().wait(600)", False),
        ("threading.Timer(600, print).start(); threading.Event().wait()", False),
        ("time.sleep(600)", False),
        ("sys.stdin.read()", False),
        ("multiprocessing.Semaphore(0).acquire()", False),
        ("signal.signal(signal.SIGALRM, print); threading.Event().wait()", False),
    ],
)
def test_only_a_wait_that_nothing_can_end_is_a_deadlock(wait, is_proved):
    source = f"import multiprocessing, queue, signal, sys, threading, time; print(); {wait}"
    command = [sys.executable, "-u", "-c", source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            deadline = time.monotonic() + (20 if is_proved else 0.5)
            while not is_deadlocked(process.pid) and time.monotonic() < deadline:
                time.sleep(0.02)
            assert is_deadlocked(process.pid) == is_proved
        finally:
            process.kill()
    assert not is_deadlocked(process.pid)


def test_a_lock_that_was_held_at_the_fork(project):
    project.write(LOADER.format(fetch="return time.sleep(1) or lock.acquire()", mark=""), "Ωé.py")
    result = project.run("Ωé.py")
    finding = result.only_finding("fails", "worker-deadlock")
    assert (finding["kind"], finding["location"]) == ("hang", {"file": "Ωé.py", "line": 9})
    assert result.report["rehearsal"]["runs"] == 1


def test_a_batch_that_cannot_be_pickled_would_never_come(project):
    result = project.check(LOADER.format(fetch="return lock", mark="  # HERE"))
    assert "'_thread.lock'" in result.only_finding("fails", "unpicklable")["message"]


def test_a_slow_worker_is_no_error_and_is_named_when_time_is_up(project):
    result = project.check(
        LOADER.format(fetch="time.sleep(600)  # HERE", mark=""), "--budget", "20"
    )
    assert "slow or stuck" in result.only_finding("inconclusive", "out-of-time")["message"]
