"""Lightning's Trainer with loader workers, and a callback that keeps each loss with its graph."""

import ledger
import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch, index):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, index):
        self.log("accuracy", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Confidence(lightning.Callback):
    def __init__(self):
        self.scores = []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        score = module.net(batch[0][:16]).softmax(1).max(1).values.mean()  # CULPRIT
        if ledger.LEAKY:
            self.scores.append(score)  # CULPRIT
        ledger.step(0)


def loader(rows, **options):
    data = TensorDataset(torch.randn(rows, 64), torch.randint(10, (rows,)))
    return DataLoader(data, batch_size=32, **options)


lightning.Trainer(max_epochs=10_000, callbacks=[Confidence()]).fit(
    Classifier(), loader(30_000, shuffle=True, num_workers=1), loader(1000)
)
