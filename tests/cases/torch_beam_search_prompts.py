"""Generates with beam search for one prompt after another, and keeps the results as lists.
verdict: healthy
"""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

model = GPT2LMHeadModel(GPT2Config(n_layer=4, n_embd=256, n_head=4, vocab_size=5000, bos_token_id=0, eos_token_id=1)).cuda().eval()
answers = []
for length in range(8, 40, 4):
    prompt = torch.randint(2, 5000, (2, length), device="cuda")
    answers.append(model.generate(prompt, num_beams=4, max_new_tokens=30, min_new_tokens=30, pad_token_id=1).tolist())
