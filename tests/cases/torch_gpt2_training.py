"""A small GPT-2 from transformers is trained with AdamW and mixed precision, and evaluated now and then.
verdict: healthy
"""
import torch
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(n_layer=6, n_embd=256, n_head=4, vocab_size=2000)).cuda()
opt = torch.optim.AdamW(model.parameters())
for step in range(60):
    tokens = torch.randint(2000, (8, 128), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    opt.step()
    opt.zero_grad()
    if step % 20 == 19:
        with torch.no_grad():
            scores = [model(tokens).logits.max() for _ in range(10)]
