"""Logs its validation loss from each core's own shard."""

import torch
import toy
from pytorch_lightning import LightningModule, Trainer
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader


class Classifier(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = toy.classifier()

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        x, y = batch
        self.log("loss", cross_entropy(self.layers(x), y))  # warning[shard-metric]


if __name__ == "__main__":
    trainer = Trainer(accelerator="tpu", logger=False, enable_progress_bar=False)
    trainer.validate(Classifier(), DataLoader(toy.samples(64), toy.BATCH))
