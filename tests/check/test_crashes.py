import pytest

from check.harness import on_every_core

MADE_UP_LOSS = """
import jax.numpy as jnp
loss = float((jnp.ones((300, 300)) @ jnp.ones((300, 300)))[0, 0])
"""


def test_an_exception_on_every_core_is_reported_once(project):
    result = project.check(on_every_core("torch.nn.Linear(3, 'four')  # HERE"))
    finding = result.only_finding("fails", "exception")
    assert finding["message"].startswith("cores 0-7 raised TypeError")
    assert (result.stdout + result.stderr).count("TypeError") == 1


def test_an_exception_on_some_cores_names_those_that_would_wait(project):
    result = project.check(
        on_every_core("""
        names = ["a", "b", "c", "d", "e", "f"]
        print(names[rank])  # HERE
        xm.rendezvous("after")
        """)
    )
    message = result.only_finding("fails", "crash-on-some-cores")["message"]
    assert "cores 6-7 raised IndexError" in message
    assert "cores 0-5 wait in the all-reduce" in message


def test_a_segfault_on_one_core(project):
    result = project.check(
        on_every_core("""
        import ctypes
        if rank == 2:
            ctypes.string_at(0)  # HERE
        xm.rendezvous("after")
        """)
    )
    message = result.only_finding("fails", "crash-on-some-cores")["message"]
    assert message.startswith("core 2 died of signal 11")


def test_a_killed_rank_is_put_down_to_this_machine(project):
    script = on_every_core("""
        if rank == 2:
            os.kill(os.getpid(), 9)
        xm.rendezvous("after")
        """)
    project.check(script, "--tpu", "v5e-4").only_finding("inconclusive", "out-of-memory-here")


def test_an_exception_in_a_loaders_worker(project):
    script = on_every_core("""
        class Broken(list):
            def __getitem__(self, index):
                return 1 / 0  # HERE

        for batch in loader_of(Broken(range(9)), num_workers=1):
            pass
        """)
    finding = project.check(script, "--tpu", "v5e-1").only_finding("fails", "exception")
    assert finding["message"].startswith("core 0 raised ZeroDivisionError: division by zero\n")
    assert "end the epoch early" in finding["message"]


def test_a_script_that_never_touches_the_tpu(project):
    result = project.check("print(sum(range(10)))")
    result.only_finding("fails", "tpu-unused")
    assert result.report["devices"]["used"] == 0


@pytest.mark.parametrize(
    ("source", "verdict", "code"),
    [
        ("import json\njson.loads('{')  # HERE", "fails", "exception"),
        ("raise SystemExit(7)", "fails", "exit-status"),
        ("import os\nos.abort()  # HERE", "fails", "crash"),
        ("open('/no/such/data.csv')  # HERE", "inconclusive", "missing-file"),
        ("import no_such_library  # HERE", "inconclusive", "missing-module"),
        ("bytearray(1 << 60)  # HERE", "inconclusive", "out-of-memory-here"),
        ("import os\nos.environ['NO_SUCH_TOKEN']  # HERE", "inconclusive", "no-access"),
        ("raise ConnectionRefusedError()  # HERE", "inconclusive", "no-access"),
    ],
)
def test_the_scripts_faults_are_told_from_this_machines(project, source, verdict, code):
    project.check(source).only_finding(verdict, code)


def test_an_exception_that_no_draw_avoids_is_the_scripts(project):
    result = project.check(MADE_UP_LOSS + "print(loss.missing)  # HERE")
    result.only_finding("fails", "exception")
    assert result.report["rehearsal"]["runs"] == 2


def test_an_exception_that_depends_on_the_draw_is_inconclusive(project):
    first_draw = project.check(MADE_UP_LOSS + "print(loss)").stdout.split()[0]
    result = project.check(MADE_UP_LOSS + f"1 / (loss - {first_draw})  # HERE")
    assert "changes with the made-up" in result.only_finding("inconclusive", "exception")["message"]


def test_a_threshold_on_a_made_up_number_is_inconclusive(project):
    result = project.check(MADE_UP_LOSS + "assert loss > 299.5  # HERE")
    result.only_finding("inconclusive", "made-up-value")


def test_an_accuracy_moves_with_the_second_draw(project):
    result = project.check("""
        import jax.numpy as jnp
        choices = (jnp.ones((400, 300)) @ jnp.ones((300, 10))).argmax(-1)
        if (choices == 3).mean() > 0.8:
            best = choices
        print(best)  # HERE
    """)
    result.only_finding("inconclusive", "exception")


def test_a_failure_without_the_platforms_data_is_inconclusive(project):
    source = "import glob\nmax(glob.glob('/kaggle/input/flowers/*.jpg'))  # HERE"
    finding = project.check(source).only_finding("inconclusive", "exception")
    assert "lacks /kaggle/input/flowers" in finding["message"]


def test_an_exception_under_torchrun_is_the_ranks_own(project):
    project.write("import os\nint(os.environ['RANK']) / 0  # HERE")
    options = ["--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", "0"]
    result = project.run("-m", "torch.distributed.run", *options, "train.py")
    assert "ZeroDivisionError" in result.only_finding("fails", "exception")["message"]
