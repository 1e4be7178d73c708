"""Keeps its distributed sampler under SPMD, where one process feeds all cores."""

import numpy as np
import torch
import torch_xla
import torch_xla.distributed.spmd as xs
import torch_xla.runtime as xr
import toy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler
from torch_xla.distributed.parallel_loader import MpDeviceLoader

xr.use_spmd()
cores = xr.global_runtime_device_count()
by_rows = xs.ShardingSpec(xs.Mesh(np.arange(cores), (cores,), ("data",)), ("data", None))
model = toy.classifier().to(torch_xla.device())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = toy.samples()
sampler = DistributedSampler(data, cores, xr.global_ordinal())  # error[unread-shards]
loader = DataLoader(data, toy.BATCH, sampler=sampler)
for x, y in MpDeviceLoader(loader, torch_xla.device(), input_sharding=by_rows):
    optimizer.zero_grad()
    cross_entropy(model(x), y).backward()
    optimizer.step()
