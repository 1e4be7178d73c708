"""The whole command changes nothing. tests/sandbox and tests/remote go into each guard."""

import contextlib
import os
import signal
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from check.harness import on_every_core

pytestmark = pytest.mark.alone

BUSY_RANKS = """
    import subprocess
    from multiprocessing import shared_memory
    shared_memory.SharedMemory(f"{os.environ['MARK']}-{rank}", create=True, size=1 << 20)
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    model, optimizer = model_and_optimizer()
    batches = iter(loader_of(samples(64), num_workers=1))
    backward(model, *next(batches))
    xm.rendezvous("busy")
    xm.master_print("busy")
    ENDING
"""
FOR_EVER = "while True: xm.rendezvous('again')"


def snapshot(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in [folder, *folder.rglob("*")]
    }


def marked_processes(mark):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.environ().get("MARK") == mark)
    return found


@pytest.mark.parametrize(
    ("ending", "budget", "sent", "status"),
    [
        ("pass", 600, None, 0),
        ("assert rank != 1", 600, None, 1),
        (FOR_EVER, 45, None, 3),
        (FOR_EVER, 600, signal.SIGINT, 130),
        (FOR_EVER, 600, signal.SIGKILL, -signal.SIGKILL),
    ],
    ids=["success", "failure", "budget", "ctrl-c", "killed"],
)
def test_no_process_socket_memory_or_scratch_is_left(
    project, tmp_path_factory, ending, budget, sent, status
):
    mark, scratch = uuid.uuid4().hex, tmp_path_factory.mktemp("s")
    memory_before = set(Path("/dev/shm").iterdir())
    project.write(on_every_core(BUSY_RANKS.replace("ENDING", ending)))
    process = project.start(
        *("--tpu", "v5e-4", "--budget", str(budget), "train.py"),
        env={"MARK": mark, "TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == "busy\n"
    if sent:
        running = marked_processes(mark)
        assert len(running) > 12 and list(scratch.iterdir())
        os.killpg(process.pid, sent)
    result = project.finish(process)
    if sent == signal.SIGKILL:
        psutil.wait_procs(running, timeout=30)

    assert result.status == status, result
    assert "Traceback" not in result.stderr
    assert marked_processes(mark) == []
    assert list(scratch.iterdir()) == []
    assert set(Path("/dev/shm").iterdir()) <= memory_before


def test_the_disk_stays_as_it_was(project):
    for name in ("best.pt", "last.pt", "old/log.txt", "a.txt", "b.txt", "c.txt"):
        project.write(f"real {name}", name)
    project.write("""
        import os, shutil, subprocess, jax.numpy as jnp
        jnp.save(open("best.pt", "wb"), jnp.arange(3))
        os.replace("best.pt", "last.pt")
        shutil.rmtree("old")
        subprocess.run("echo new > a.txt; mv b.txt d.txt; rm c.txt", shell=True, check=True)
        assert sorted(os.listdir()) == ["a.txt", "d.txt", "last.pt", "train.py"]
        assert jnp.load("last.pt").tolist() == [0, 1, 2]
    """)
    before = snapshot(project.folder)
    result = project.run("--tpu", "v5e-1", "train.py")
    result.assert_ready(1)
    assert snapshot(project.folder) == before
    held = result.report["held_back"]
    assert "libc" in held["guards"]
    assert {Path(change["path"]).name: change["action"] for change in held["files"]} == {
        "a.txt": "overwritten",
        "b.txt": "deleted",
        "best.pt": "deleted",
        "c.txt": "deleted",
        "d.txt": "created",
        "last.pt": "overwritten",
        "log.txt": "deleted",
    }


@pytest.fixture
def service():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            requests.append(self.command)
            self.send_response(200)
            self.end_headers()

        do_GET = do_PUT = do_POST = do_DELETE = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_a_hub_upload_is_held_back(project, service):
    address, requests = service
    source = """
        import huggingface_hub as hub, jax.numpy as jnp
        hub.create_repo("someone/model", exist_ok=True)
        weights = jnp.ones(3).tobytes()
        hub.upload_file(path_or_fileobj=weights, path_in_repo="weights", repo_id="someone/model")
    """
    result = project.check(source, "--tpu", "v5e-1", env={"HF_ENDPOINT": address})
    result.assert_ready(1)
    assert set(requests) <= {"GET"}
    assert "someone/model" in str(result.report["held_back"]["remote"])


def test_a_refused_write_is_not_blamed_on_the_script(project, service):
    address, requests = service
    source = f"""
        from urllib.request import urlopen
        urlopen("{address}/data")
        urlopen("{address}/model", data=b"weights")  # HERE
    """
    project.check(source).only_finding("inconclusive", "remote-write-refused")
    assert requests == ["GET"]
