"""Lets DDP keep its gradients as views of its buckets, as torch_xla's guide advises."""

import torch
import torch_xla
import torch_xla.distributed.xla_backend
import toy
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel


def train(rank: int) -> None:
    torch.distributed.init_process_group("xla", init_method="xla://")
    model = toy.classifier().to(torch_xla.device())
    model = DistributedDataParallel(model, gradient_as_bucket_view=True)  # error[ddp-bucket-view]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in toy.sharded_loader(toy.samples()):
        optimizer.zero_grad()
        cross_entropy(model(x), y).backward()
        optimizer.step()


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
