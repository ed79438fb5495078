"""A chat server keeps each finished conversation's key-value cache.
verdict: leak
holder: sessions
"""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(hidden_size=512, intermediate_size=1024, num_hidden_layers=8, num_attention_heads=8, vocab_size=4000)
model, sessions = LlamaForCausalLM(config).cuda().eval(), {}
with torch.no_grad():
    for user in range(50):
        out = model(torch.randint(4000, (1, 256), device="cuda"), use_cache=True)  # BLAME
        sessions[user] = out.past_key_values
        reply = out.logits[0, -1].argmax().item()
