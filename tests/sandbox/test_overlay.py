"""The script reads back what it wrote. The `box` fixture checks that the real disk never does."""

import os
import socket
import tempfile
from pathlib import Path

from sandbox.harness import PROGRAMS, compile_c, plant, python, run, shell, snapshot

from tpuready.sandbox import Change, Sandbox


def test_a_script_and_its_children_leave_the_disk_as_it_was(box: Sandbox, project: Path) -> None:
    before = snapshot(project)
    script = """
        import os, shutil, subprocess
        open("latest", "w").write("made up")
        os.rename("notes.txt", "old.txt")
        os.chmod("data/train.csv", 0o600)
        shutil.rmtree("data/raw")
        subprocess.run("echo child >> old.txt; mv data moved", shell=True, check=True, env={})
        subprocess.run(["env", "-i", "/bin/sh", "-c", "rmdir empty; cat model.pt old.txt"])
        print(sorted(os.listdir()), os.listdir("moved"))
    """

    assert run(box, python(script)).splitlines() == [
        "made upreal noteschild",
        "['latest', 'model.pt', 'moved', 'old.txt', 'raw'] ['train.csv']",
    ]
    assert snapshot(project) == before
    assert box.changes() == [
        Change(f"{project}/data/raw/a.txt", "deleted"),
        Change(f"{project}/data/raw/b.txt", "deleted"),
        Change(f"{project}/data/train.csv", "deleted"),
        Change(f"{project}/model.pt", "overwritten"),
        Change(f"{project}/moved/train.csv", "created"),
        Change(f"{project}/notes.txt", "deleted"),
        Change(f"{project}/old.txt", "created"),
    ]


def test_changes_leave_out_bytecode_temporaries_and_files_only_opened(box: Sandbox) -> None:
    run(box, shell("mkdir __pycache__; touch __pycache__/a.pyc $TMPDIR/t; : <> model.pt"))

    assert box.changes() == []


def test_the_overlay_lasts_until_it_is_reset(box: Sandbox) -> None:
    run(box, shell(f"printf fake > model.pt; touch $TMPDIR/t {box.shared}/kept"))
    assert run(box, shell("cat model.pt; ls $TMPDIR")) == "faket\n"

    box.reset()

    assert run(box, shell("cat model.pt; ls $TMPDIR")) == "real weights"
    assert os.listdir(box.shared) == ["kept"]


def test_read_only_descriptors_and_links_do_not_reach_real_files(box: Sandbox) -> None:
    script = """
        import os
        descriptor = os.open("model.pt", os.O_RDONLY)
        os.fchmod(descriptor, 0o600)
        os.utime(descriptor, (1, 2))
        os.setxattr(descriptor, "user.tag", b"x")
        print(oct(os.stat("model.pt").st_mode), os.getxattr("model.pt", "user.tag"))
        descriptor = os.open("notes.txt", os.O_RDONLY)
        open(f"/proc/self/fd/{descriptor}", "w").write("one")
        os.symlink(os.path.abspath("raw"), os.environ["TMPDIR"] + "/raw")
        open(os.environ["TMPDIR"] + "/raw/a.txt", "w").write("two")
        os.link("raw/b.txt", os.environ["TMPDIR"] + "/b")
        open(os.environ["TMPDIR"] + "/b", "w").write("three")
        print(*(open(name).read() for name in ["notes.txt", "data/raw/a.txt", "raw/b.txt"]))
    """

    assert run(box, python(script)) == "0o100600 b'x'\none two three\n"


def test_overwriting_a_file_does_not_copy_it(box: Sandbox, tmp_path: Path) -> None:
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 40)

    assert run(box, shell("echo small > ../huge; cat ../huge")) == "small\n"
    assert (tmp_path / "huge").stat().st_size == 1 << 40


def test_processes_that_append_at_once_share_one_copy(box: Sandbox) -> None:
    script = "for i in {1..16}; do (printf x >> raw/a.txt; mkdir -p a/b/$i) & done; wait"

    assert run(box, shell(f"{script}; cat raw/a.txt; ls a/b | wc -l")) == f"a{'x' * 16}16\n"


def test_new_modules_programs_and_libraries_can_be_used(box: Sandbox) -> None:
    script = r"""
        import ctypes, os, shutil, subprocess
        open("fresh.py", "w").write("answer = 1")
        import fresh
        open("two.c", "w").write("int two(void) { return 2; }")
        subprocess.run(["cc", "-shared", "two.c", "-o", "two.so"], check=True)
        print(fresh.answer, ctypes.CDLL("./two.so").two(), flush=True)
        os.mkdir("bin")
        shutil.copy("/bin/sh", "bin/sh")
        with open("bin/tool", "w") as tool:
            tool.write(f"#!{os.getcwd()}/bin/sh -e\necho $0 $1")
        os.chmod("bin/tool", 0o755)
        subprocess.run(["env", "PATH=bin", "tool", "found"], check=True)
        os.waitpid(os.posix_spawn("bin/tool", ["tool", "spawned"], {}), 0)
    """

    assert run(box, python(script)) == "1 2\nbin/tool found\nbin/tool spawned\n"


def test_dlopen_still_searches_its_callers_runpath(box: Sandbox, tmp_path: Path) -> None:
    (tmp_path / "lib").mkdir()
    (tmp_path / "plugin.c").write_text("int plugin;")
    (tmp_path / "host.c").write_text(
        "#include <dlfcn.h>\n#include <stdio.h>\n"
        'int main(void) { puts(dlopen("plugin.so", RTLD_NOW) ? "loaded" : dlerror()); }'
    )
    compile_c(tmp_path / "plugin.c", tmp_path / "lib/plugin.so", "-shared")
    host = compile_c(tmp_path / "host.c", tmp_path / "host", "-Wl,-rpath,$ORIGIN/lib")

    assert run(box, [host]) == "loaded\n"


def test_the_rest_of_libc_goes_through_the_overlay(box: Sandbox, tmp_path: Path) -> None:
    program = compile_c(PROGRAMS / "libc_calls.c", tmp_path / "libc_calls")

    assert run(box, [program]) == "shell"


def test_unix_sockets_work_at_short_and_long_paths(box: Sandbox) -> None:
    script = """
        import os, socket
        os.mkdir("d" * 90)
        for path in ["/tmp/tpuready-test.sock", "d" * 90 + "/socket"]:
            server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            server.bind(path)
            server.listen()
            client.connect(path)
            server.accept()[0].send(b"hello")
            print(client.recv(5), os.path.samefile(server.getsockname(), path))
    """

    assert run(box, python(script)) == "b'hello' True\n" * 2
    assert not os.path.exists("/tmp/tpuready-test.sock")


def test_the_shared_folder_is_the_same_on_both_sides(box: Sandbox) -> None:
    script = f"""
        import socket
        open("{box.shared}/note", "w").write("written")
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"sent", "{box.shared}/socket")
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(f"{box.shared}/socket")
        run(box, python(script))
        assert server.recv(4, socket.MSG_DONTWAIT) == b"sent"
    assert (box.shared / "note").read_text() == "written"


def test_devices_and_standard_streams_pass_through(box: Sandbox) -> None:
    script = "echo lost > /dev/null; cat; cat <(echo piped) >> /dev/stdout"

    assert run(box, shell(script)) == "piped\n"


def test_real_files_in_shared_memory_are_read_and_protected(box: Sandbox) -> None:
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm") as real:
        Path(real.name).write_text("data")

        script = f"printf more >> {real.name}; cat {real.name}; rm {real.name}"
        assert run(box, shell(script)) == "datamore"
        assert Path(real.name).read_text() == "data"
        assert box.changes() == [Change(real.name, "deleted")]


def test_scratch_is_not_listed(box: Sandbox) -> None:
    root = box.shared.parent

    assert root.name in os.listdir(root.parent)
    assert root.name not in run(box, ["ls", "-A", str(root.parent), "/dev/shm"])


def test_what_is_read_only_for_real_is_read_only_in_a_rehearsal(
    box: Sandbox, tmp_path: Path
) -> None:
    plant(tmp_path / "input")
    (tmp_path / "input/model.pt").chmod(0o444)
    (tmp_path / "input/data").chmod(0o555)
    script = """
        import os
        os.chdir("../input")
        for path in ["model.pt", "data/new", "data/train.csv", "data/raw/new"]:
            try:
                open(path, "w").close()
                print("written")
            except PermissionError:
                print("refused")
    """
    without_privileges = ["unshare", "--map-user=1000", "--map-group=1000"]

    outcomes = run(box, [*without_privileges, *python(script)]).split()

    assert outcomes == ["refused", "refused", "written", "written"]
