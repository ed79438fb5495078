"""Training keeps every output, and a test phase that is just as long follows.
verdict: leak
holder: history
"""

import torch

model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)).cuda()
opt = torch.optim.SGD(model.parameters(), 0.1)
history = []
for step in range(300):
    out = model(torch.zeros(1024, 1024, device="cuda"))  # BLAME
    out.mean().backward()
    opt.step()
    opt.zero_grad()
    history.append(out)
with torch.no_grad():
    for step in range(300):
        model(torch.zeros(1024, 1024, device="cuda")).mean()
