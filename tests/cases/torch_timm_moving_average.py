"""Trains with mixed precision and a moving average of the weights.
verdict: healthy
"""

import timm
import torch

model = timm.create_model("vit_tiny_patch16_224", img_size=64, num_classes=10).cuda()
average, opt, scaler = timm.utils.ModelEmaV3(model), torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
for step in range(40):
    with torch.autocast("cuda"):
        loss = model(torch.randn(16, 3, 64, 64, device="cuda")).square().mean()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    average.update(model)
