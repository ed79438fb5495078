"""One long generation: the key-value cache grows with every token for the whole run.
verdict: healthy
"""
import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(num_hidden_layers=4, hidden_size=256, intermediate_size=512, num_attention_heads=4, vocab_size=1000)
model = LlamaForCausalLM(config).cuda().eval()
prompt = torch.randint(1000, (16, 8), device="cuda")
result = model.generate(prompt, min_new_tokens=300, max_new_tokens=300, return_dict_in_generate=True, pad_token_id=0)
