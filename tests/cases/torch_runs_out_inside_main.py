"""The textbook leak, in a local of main(), until the card is full.
verdict: oom-leak
holder: history
never: 1/0|last_value
"""

import torch

torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])


def main():
    model, history = torch.nn.Linear(1024, 4096).cuda(), []
    opt = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(1000):
        out = model(torch.randn(512, 1024, device="cuda"))  # BLAME
        out.mean().backward()
        opt.step()
        history.append(out.detach())


main()
