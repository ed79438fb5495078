"""Trains a LoRA adapter briefly and merges it into the weights.
verdict: healthy
"""

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(hidden_size=512, intermediate_size=1024, num_hidden_layers=8, num_attention_heads=8, vocab_size=4000)
model = get_peft_model(LlamaForCausalLM(config).cuda(), LoraConfig(r=8, target_modules="all-linear"))
opt = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad])
for step in range(15):
    ids = torch.randint(4000, (4, 64), device="cuda")
    model(input_ids=ids, labels=ids).loss.backward()
    opt.step()
    opt.zero_grad()
merged = model.merge_and_unload()
