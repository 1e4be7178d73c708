"""Leaves behind all that a script can, says so in the file named by its argument, and waits."""

import os
import signal
import sys
import time
from multiprocessing import get_context, shared_memory

memory = shared_memory.SharedMemory(create=True, size=4096)
semaphore = get_context("spawn").Semaphore()
os.makedirs("locked/inner")
os.chmod("locked", 0)
signal.signal(signal.SIGTERM, signal.SIG_IGN)

if os.fork() == 0:
    os.setsid()
    if os.fork() != 0:
        os._exit(0)
else:
    os.wait()
    with open(sys.argv[1] + ".part", "w") as note:
        note.write(memory.name)
    os.rename(note.name, sys.argv[1])
time.sleep(120)
