"""torch-tpu, in an environment of its own: `make test-torch-tpu`. pytest does not collect it."""

from pathlib import Path

import pytest
from check import harness
from check.test_types import assert_table_agrees

ENVIRONMENT = Path(__file__).parents[2] / ".venv-torch-tpu"

RANKS = """
import os, socket, sys
import torch, torch.distributed as dist
from torch.tpu.distributed import set_tpu_launch_env
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

def train(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    dist.init_process_group("tpu_dist")
    total = torch.tensor([rank + 1]).to("tpu")
    dist.all_reduce(total)
    assert total.item() == 10
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(300, 400).to("tpu"))
    optimizer = torch.optim.AdamW(model.parameters())
    data = TensorDataset(torch.randn(800, 300), torch.arange(800) % 10)
    for x, y in DataLoader(data, 4, sampler=DistributedSampler(data)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x.to("tpu")), y.to("tpu")).backward()
        optimizer.step()
    if rank == 0:
        {on_one_rank}
    dist.destroy_process_group()

if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ.update(WORLD_SIZE="4", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    set_tpu_launch_env()
    torch.multiprocessing.spawn(train, nprocs=4)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "TPUREADY", str(ENVIRONMENT / "bin/tpuready"))
    return harness.Project(tmp_path)


def check_ranks(project, on_one_rank):
    source = RANKS.format(on_one_rank=on_one_rank)
    return project.check(source, "--tpu", "v5e-4", "--libtpu", "never")


def test_ddp_is_ready_in_short_epochs(project):
    result = check_ranks(project, 'torch.save(model.module.state_dict(), "model.pt")')
    result.assert_ready(4)
    assert result.report["rehearsal"]["frameworks"] == {"torch_tpu": "0.2.0"}
    assert result.report["rehearsal"]["skipped_batches"] > 100
    assert not (project.folder / "model.pt").exists()


def test_a_collective_on_one_rank_is_a_deadlock(project):
    check_ranks(project, "dist.all_reduce(total); total.item()  # HERE").only_finding(
        "fails", "deadlock"
    )


def test_a_rank_that_raises_keeps_its_line(project):
    check_ranks(project, "{}['loss']  # HERE").only_finding("fails", "exception")


def test_eager_and_compiled_models_train_on_one_chip(project):
    source = """
        import torch
        from torch import nn
        model = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(),
            nn.Linear(1800, 10),
        ).to("tpu")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        labels = torch.arange(8).to("tpu")
        for forward in model, torch.compile(model):
            for _ in range(3):
                optimizer.zero_grad()
                logits = forward(torch.randn(8, 3, 32, 32).to("tpu"))
                nn.functional.cross_entropy(logits, labels).backward()
                optimizer.step()
        assert 0 <= logits.argmax(1).max().item() < 10
    """
    project.check(source, "--tpu", "v6e-1").assert_ready(1)


def test_the_table_of_types_says_what_its_libtpu_says(tmp_path):
    (library,) = ENVIRONMENT.glob("lib/*/site-packages/libtpu/libtpu.so")
    assert_table_agrees(library, 55, tmp_path)
