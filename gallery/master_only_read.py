"""Reads a reduced loss on the master alone, before the barrier."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import toy


def train(rank: int) -> None:
    model = toy.classifier().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    toy.train_epoch(model, optimizer)
    total = xm.all_reduce(xm.REDUCE_SUM, model[0].bias.detach().sum() + rank)
    if xm.is_master_ordinal():
        print(total.item())  # error[deadlock]
    torch_xla.sync()


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
