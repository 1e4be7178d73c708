import subprocess
import sys
from multiprocessing.connection import Listener
from pathlib import Path

import pytest


class Oracle:
    def __init__(self, connection):
        self._connection = connection

    def run(self, platform, text, arguments, replicas=1, partitions=1):
        self._connection.send((platform, text, arguments, replicas, partitions))
        answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


@pytest.fixture(scope="package")
def oracle():
    program = Path(__file__).with_name("oracle.py")
    with Listener(("127.0.0.1", 0)) as listener:
        port = str(listener.address[1])
        # The evaluator also computes what a TPU's compiler refuses.
        options = ["--budget", "3000", "--ignore", "refused-type"]
        command = [sys.executable, "-m", "tpuready", "check", *options, program, port]
        with subprocess.Popen(command) as process:
            listener._listener._socket.settimeout(120)
            with listener.accept() as connection:
                yield Oracle(connection)
                connection.send(None)
    assert process.returncode == 0
