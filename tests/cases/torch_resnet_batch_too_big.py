"""ResNet-50 in fp32 with too large a batch.
verdict: oom-working-set
batch: 96
"""
import os
import torch
import torchvision

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])
batch = int(os.environ.get("BATCH", 96))
model = torchvision.models.resnet50().cuda()
opt = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for step in range(4):
    images, labels = torch.randn(batch, 3, 224, 224).cuda(), torch.randint(1000, (batch,)).cuda()
    loss = torch.nn.functional.cross_entropy(model(images), labels)  # BLAME
    opt.zero_grad()
    loss.backward()
    opt.step()
