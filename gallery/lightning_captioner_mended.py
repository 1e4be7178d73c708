"""Mended: move the model, the batch and every tensor made by hand with .to(device)."""

import lightning
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

WIDTH, WORDS, LENGTH = 16, 50, 5


class Captioner(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, WIDTH, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        )
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.decoder = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, WORDS)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, captions = batch
        hidden, words = self.encoder(images)[None], self.embedding(captions[:, :-1])
        states, _ = self.decoder(words, (hidden, torch.zeros(hidden.shape).to(self.device)))
        return nn.functional.cross_entropy(self.head(states).transpose(1, 2), captions[:, 1:])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    lightning.seed_everything(0)
    data = TensorDataset(torch.rand(640, 3, 8, 8), torch.randint(WORDS, (640, LENGTH)))
    lightning.Trainer(accelerator="tpu", max_epochs=1).fit(Captioner(), DataLoader(data, 8))
