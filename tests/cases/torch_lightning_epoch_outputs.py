"""A Lightning module collects validation outputs and clears them after each epoch.
verdict: healthy
"""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.outputs = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024)), []

    def training_step(self, batch, index):
        loss = self.net(batch).square().mean()
        self.log("loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch, index):
        self.outputs.append(self.net(batch))

    def on_validation_epoch_end(self):
        self.log("mean", torch.cat(self.outputs).mean())
        self.outputs.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


data = DataLoader(torch.randn(2560, 256), 64)
lightning.Trainer(max_epochs=4, devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(Model(), data, data)
