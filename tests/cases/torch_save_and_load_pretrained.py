"""Saves a model in shards, loads it onto the card and converts it to half precision.
verdict: healthy
"""

import tempfile
import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(hidden_size=512, intermediate_size=1024, num_hidden_layers=8, num_attention_heads=8, vocab_size=4000)
folder = tempfile.mkdtemp()
LlamaForCausalLM(config).save_pretrained(folder, max_shard_size="20MB")
model = LlamaForCausalLM.from_pretrained(folder).cuda().half()
with torch.no_grad():
    print(model(torch.randint(4000, (2, 16), device="cuda")).logits.shape)
