"""Wraps a model in LoRA and saves the adapter. Nothing repeats.
verdict: healthy
"""

import tempfile
import torch
from transformers import LlamaConfig, LlamaForCausalLM
from peft import LoraConfig, get_peft_model

cfg = LlamaConfig(
    hidden_size=512, intermediate_size=1024, num_hidden_layers=16, num_attention_heads=8, vocab_size=4000, attn_implementation="eager"
)
model = LlamaForCausalLM(cfg).to("cuda", torch.bfloat16)
model = get_peft_model(model, LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"))
model.print_trainable_parameters()
model.save_pretrained(tempfile.mkdtemp())
