"""Extracts features for a data set, then finds nearest neighbours.
verdict: healthy
"""

import timm
import torch

model = timm.create_model("resnet18", num_classes=0).cuda().eval()
features = []
with torch.inference_mode():
    for batch in range(60):
        features.append(torch.nn.functional.normalize(model(torch.randn(32, 3, 96, 96, device="cuda"))))
    bank = torch.cat(features)
    print((bank @ bank.T).topk(5).indices.shape)
