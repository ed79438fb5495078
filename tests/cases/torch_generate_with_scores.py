"""Generates with output_scores and turns the scores into probabilities.
verdict: healthy
"""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(hidden_size=512, intermediate_size=1024, num_hidden_layers=8, num_attention_heads=8, vocab_size=4000)
model = LlamaForCausalLM(config).cuda().eval()
prompt = torch.randint(3, 4000, (16, 8), device="cuda")
out = model.generate(prompt, max_new_tokens=120, min_new_tokens=120, output_scores=True, return_dict_in_generate=True, pad_token_id=0)
print(model.compute_transition_scores(out.sequences, out.scores, normalize_logits=True).sum().item())
