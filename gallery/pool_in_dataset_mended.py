"""Mended: make the lock or pool inside the worker, on first use or in worker_init_fn."""

from concurrent.futures import ThreadPoolExecutor

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler
from torch_xla.distributed.parallel_loader import MpDeviceLoader


class Pooled(torch.utils.data.Dataset):
    def __init__(self) -> None:
        self.samples = toy.samples()
        self.open_pool()

    def open_pool(self, worker: int = 0) -> None:
        self.pool = ThreadPoolExecutor(1)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        sample = self.pool.submit(self.samples.__getitem__, index)
        return sample.result()


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = Pooled()
    xm.master_print("features:", len(data[0][0]))
    sampler = DistributedSampler(data, xr.world_size(), rank)
    loader = DataLoader(
        data, toy.BATCH, sampler=sampler, num_workers=1, worker_init_fn=data.open_pool
    )
    for x, y in MpDeviceLoader(loader, torch_xla.device()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
