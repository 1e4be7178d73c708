"""Known errors. The gallery has more of them."""

import json

import pytest

from check.harness import on_every_core
from tpuready import _core

KAGGLE = {"TPU_PROCESS_ADDRESSES": "local", "CLOUD_TPU_TASK_ID": "0"}
WORK = "print((torch.ones(2, device=device) + 1).cpu())"


@pytest.mark.parametrize(
    ("text", "code", "advice"),
    [
        ("Torch not compiled with CUDA enabled", "cuda-only", "torch_xla.device()"),
        ("Distributed package doesn't have NCCL built in", "cuda-only", "xla://"),
        ("Attempting to deserialize object on a CUDA device", "cuda-only", "map_location"),
        ("Input tensor is not an XLA tensor: torch.FloatTensor", "wrong-device", ".to(device)"),
        ("can't convert xla:0 device type tensor to numpy", "numpy-on-device", ".cpu()"),
        (
            "cannot import name 'xrt_world_size' from 'torch_xla.core.xla_model'",
            "removed-api",
            "world_size()",
        ),
        ("No module named 'torch_xla.experimental.xla_sharding'", "removed-api", "spmd"),
        (
            "`devices` can only be 'auto', 1, 4 or [<0-3>] for TPUs. Got 8",
            "unsupported-process-count",
            "auto",
        ),
        ("Expected 4 worker addresses, got 1.", "preset-tpu-variables", "os.environ.pop"),
        ("_XLAC.so: undefined symbol: _ZN5torch8autograd", "broken-import", "same release"),
        ("libpython3.11.so.1.0: cannot open shared object file", "broken-import", "LD_LIBRARY"),
    ],
)
def test_a_message_leads_to_its_fix(text, code, advice):
    known = json.loads(_core.known_error(text))
    assert known["code"] == code
    assert advice in known["fix"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "module 'torch_xla.core.xla_model' has no attribute 'optimiser_step'",
        "module 'mine' has no attribute 'get_ordinal'",
        "module 'torch' has no attribute 'xla'",
        "cannot pickle '_thread.lock' object",
    ],
)
def test_a_likeness_is_not_enough(text):
    assert json.loads(_core.known_error(text)) is None


def test_sound_launches_and_forks_stay_ready(project):
    main = """
        import multiprocessing
        del os.environ["TPU_PROCESS_ADDRESSES"], os.environ["CLOUD_TPU_TASK_ID"]
        for fold in range(2):
            torch_xla.launch(train, start_method="fork")
        for fold in range(2):
            torch_xla.launch(train, debug_single_process=True)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(torch.ones, [2])[0].tolist() == [1, 1]
    """
    project.check(on_every_core(WORK, main), "--tpu", "v5e-4", env=KAGGLE).assert_ready(4)


@pytest.mark.parametrize("env", [KAGGLE, {"CLOUD_TPU_TASK_ID": "0"}])
def test_kaggles_variables_must_be_cleared(project, env):
    script = on_every_core(WORK, "torch_xla.launch(train)  # HERE")
    finding = project.check(script, env=env).only_finding("fails", "preset-tpu-variables")
    assert ("Expected 8 worker addresses, got 1" in finding["message"]) == (env == KAGGLE)


@pytest.mark.parametrize(
    ("code", "main"),
    [
        (
            "second-launch",
            """
            torch_xla.launch(train, debug_single_process=True)  # HERE
            torch_xla.launch(train)
            """,
        ),
        (
            "device-before-launch",
            """
            import jax
            key = jax.random.key(0)  # HERE
            torch_xla.launch(train, start_method="fork")
            """,
        ),
        (
            "device-before-launch",
            """
            import multiprocessing
            torch.ones(1).to("xla")  # HERE
            child = multiprocessing.get_context("fork").Process(target=train, args=[0])
            child.start()
            child.join()
            """,
        ),
    ],
    ids=["launch", "jax", "plain-fork"],
)
def test_the_line_that_opened_the_tpu_is_blamed(project, code, main):
    result = project.check(on_every_core(WORK, main), "--tpu", "v5e-4")
    assert "later, at train.py:" in result.only_finding("fails", code)["message"]


def test_jax_first_in_one_process_is_a_warning_beside_an_error(project):
    main = "import jax; jax.devices()\ntrain(0)"
    script = on_every_core("torch.ones(2, device=device).numpy()", main)
    result = project.check(script, "--tpu", "v5e-1")
    lines = script.splitlines()
    found = {it["code"]: lines[it["location"]["line"] - 1] for it in result.report["findings"]}
    assert found.keys() == {"numpy-on-device", "jax-before-torch-xla"}, result
    assert ".numpy()" in found["numpy-on-device"] and "jax." in found["jax-before-torch-xla"]


def test_a_tensor_on_the_tpu_cannot_go_through_a_queue(project):
    body = """
        results = torch.multiprocessing.Queue()
        ones = torch.ones(300, 300, device=device)
        print((ones @ ones).sum().item())
        results.put(ones)  # HERE
        time.sleep(2)
    """
    result = project.check(on_every_core(body, "train(0)"), "--tpu", "v5e-1")
    assert result.only_finding("fails", "unpicklable")["fix"] == "send tensor.cpu()"
    assert result.report["rehearsal"]["made_up_reads"] > 0
    assert result.report["rehearsal"]["runs"] == 1


def test_a_child_that_is_refused_the_tpu_fails_the_check_though_its_parent_goes_on(project):
    result = project.check("""
        import multiprocessing, jax

        def work(meeting):
            try:
                jax.devices()
            finally:
                meeting.wait()

        context = multiprocessing.get_context("fork")
        meeting = context.Barrier(2)
        for _ in range(2):
            context.Process(target=work, args=[meeting]).start()  # HERE
    """)
    result.only_finding("fails", "tpu-claimed-twice")


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("missing-main-guard", "def work(): pass\nstart(work)"),
        ("unpicklable", "if __name__ == '__main__':\n  def work(): pass\n  start(work)"),
        ("unpicklable", "if __name__ == '__main__':\n  start(print, open(__file__))"),
    ],
)
def test_what_a_spawned_process_cannot_be_given(project, code, source):
    start = """
import multiprocessing
def start(work, *args):
    child = multiprocessing.get_context("spawn").Process(target=work, args=args)
    child.start()
    child.join()
"""
    project.check(start + source).only_finding("fails", code)
