"""A Lightning module keeps each training step's predictions for good.
verdict: leak
holder: outputs
"""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.outputs = nn.Linear(256, 4096), []

    def training_step(self, batch, index):
        predictions = self.net(batch)  # BLAME
        self.outputs.append({"predictions": predictions.detach(), "index": index})
        return predictions.square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


lightning.Trainer(max_epochs=5, devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(
    Model(), DataLoader(torch.randn(2560, 256), 64)
)
