"""Mended: pad every batch to one fixed length."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def sentences() -> list[tuple[torch.Tensor, int]]:
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(4, 100, (400,), generator=generator).tolist()
    return [(torch.randn(n, toy.FEATURES, generator=generator), n % toy.CLASSES) for n in lengths]


def collate(batch: list[tuple[torch.Tensor, int]]) -> tuple[torch.Tensor, torch.Tensor]:
    x = pad_sequence([words for words, _ in batch], batch_first=True)
    x = torch.nn.functional.pad(x, (0, 0, 0, 100 - x.shape[1]))
    return x, torch.tensor([label for _, label in batch])


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = sentences()
    sampler = DistributedSampler(data, xr.world_size(), rank)
    loader = DataLoader(data, 2, sampler=sampler, collate_fn=collate)
    for x, y in MpDeviceLoader(loader, torch_xla.device()):
        optimizer.zero_grad()
        cross_entropy(model(x).mean(1), y).backward()
        xm.optimizer_step(optimizer)


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
