"""REINFORCE keeps log-probabilities with their graphs for one episode, of growing length.
verdict: healthy
"""

import torch
from torch import nn

policy = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 4)).cuda()
opt, log_probs = torch.optim.Adam(policy.parameters()), []
for episode in range(25):
    for step in range(10 + 3 * episode):
        choice = torch.distributions.Categorical(logits=policy(torch.randn(128, device="cuda")))
        log_probs.append(choice.log_prob(choice.sample()))
    opt.zero_grad()
    torch.stack(log_probs).sum().backward()
    opt.step()
    del log_probs[:]
