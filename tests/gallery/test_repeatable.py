"""A script with many faults gets the same findings, word for word, every time."""

import subprocess
import sys

import pytest
from check.harness import Project, on_every_core

SCRIPT = on_every_core("""
    torch.manual_seed(rank)
    model, optimizer = model_and_optimizer()
    data = samples(4 * 4 * 40)
    loader = loader_of(data, sampler=DistributedSampler(data, 4, rank))
    kept, best = [], 1e9
    for epoch in range(2):
        for step, (x, y) in enumerate(loader):
            x = x - x.median(1, keepdim=True).values
            loss = (model(x).abs() ** (1.5 + step / 100)).mean()
            loss.item()
            loss.backward()
            kept.append(x[:1, :1].repeat(1024, 1024))
            xm.optimizer_step(optimizer)
        with torch.no_grad():
            score = sum(model(x).mean() for x, y in loader_of(samples(4))).item()
        xm.master_print(score)
        if score < best:
            best = score
            xm.rendezvous("saved")
    """)


@pytest.mark.whole_gallery
@pytest.mark.parametrize("spinners", [0, 2], ids=["alone", "busy"])
def test_twenty_runs_agree(tmp_path, spinners):
    project = Project(tmp_path)
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(spinners)]
    try:
        first, *others = (project.check(SCRIPT, "--tpu", "v5e-4") for _ in range(20))
    finally:
        for process in busy:
            process.kill()
            process.wait()
    expected = {"per-core-branch", "weights-start-apart", "recompile", "cpu-fallback", "host-read"}
    assert expected < set(first.codes), first
    for other in others:
        assert other.report["findings"] == first.report["findings"]
