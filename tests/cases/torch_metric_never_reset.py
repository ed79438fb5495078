"""A torchmetrics metric keeps all predictions, and is computed but never reset.
verdict: leak
says: reset
fixed: --fixed
"""

import sys
import torch
from torch import nn
from torchmetrics.classification import MulticlassAveragePrecision

model, precision = nn.Linear(256, 50).cuda(), MulticlassAveragePrecision(50).cuda()
for epoch in range(6):
    with torch.no_grad():
        for batch in range(30):
            scores, labels = model(torch.randn(2048, 256, device="cuda")).softmax(1), torch.randint(50, (2048,), device="cuda")  # BLAME
            precision.update(scores, labels)  # BLAME
    precision.compute()
    if "--fixed" in sys.argv:
        precision.reset()
