"""The data and the model that the gallery's PyTorch scripts share."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, DistributedSampler, TensorDataset
from torch_xla.distributed.parallel_loader import MpDeviceLoader

FEATURES, CLASSES, BATCH = 16, 4, 8


def samples(count: int = 640) -> TensorDataset:
    generator = torch.Generator().manual_seed(count)
    return TensorDataset(
        torch.randn(count, FEATURES, generator=generator),
        torch.randint(CLASSES, (count,), generator=generator),
    )


def sharded_loader(data: Dataset) -> MpDeviceLoader:
    sampler = DistributedSampler(data, xr.world_size(), xr.global_ordinal())
    return MpDeviceLoader(DataLoader(data, BATCH, sampler=sampler), torch_xla.device())


def classifier() -> torch.nn.Module:
    """On the host, and with the same weights on every core."""
    generator = torch.Generator().manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 32), torch.nn.ReLU(), torch.nn.Linear(32, CLASSES)
    )
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.1, generator=generator)
    return model


def train_epoch(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    for x, y in sharded_loader(samples()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        xm.optimizer_step(optimizer)


@torch.no_grad()
def validation_loss(model: torch.nn.Module) -> torch.Tensor:
    """Over this core's shard."""
    return sum(cross_entropy(model(x), y) for x, y in sharded_loader(samples(32)))
