"""Mended: move this one out of any branch."""

import torch
import torch_xla
import toy
from accelerate import Accelerator
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader


def train(rank: int) -> None:
    accelerator = Accelerator()
    model = toy.classifier().to(accelerator.device)
    model, optimizer, loader, held_out = accelerator.prepare(
        model,
        torch.optim.SGD(model.parameters(), lr=0.1),
        DataLoader(toy.samples(), toy.BATCH),
        DataLoader(toy.samples(64), toy.BATCH),
    )
    for x, y in loader:
        optimizer.zero_grad()
        accelerator.backward(cross_entropy(model(x), y))
        optimizer.step()
    with torch.no_grad():
        hits = torch.cat([model(x).argmax(1) == y for x, y in held_out]).float()
    hits = accelerator.gather(hits)
    if accelerator.is_main_process:
        print("accuracy", hits.mean().item())


if __name__ == "__main__":
    torch_xla.launch(train, start_method="fork")
