"""A long input with eager attention, whose scores do not fit.
verdict: oom-working-set | oom-too-big-request
says: sdpa
fixed: ATTENTION=sdpa
"""

import os
import torch
from transformers import LlamaConfig, LlamaModel

torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.mem_get_info()[1])
attention = os.environ.get("ATTENTION", "eager")
config = LlamaConfig(
    hidden_size=512,
    intermediate_size=1024,
    num_hidden_layers=2,
    num_attention_heads=8,
    max_position_embeddings=8192,
    attn_implementation=attention,
)
model = LlamaModel(config).cuda().eval()
with torch.no_grad():
    model(torch.randint(4000, (1, 7500), device="cuda"))  # BLAME
