"""The key-value cache outgrows the cap a third of the way through generate(). Gradients are already off.
verdict: oom-working-set
says: key-value
never: no_grad|[Mm]ixed precision|checkpointing
fixed: BATCH=64 NEW=300
"""

import os
import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.mem_get_info()[1])
cfg = LlamaConfig(
    hidden_size=1024,
    intermediate_size=2048,
    num_hidden_layers=8,
    num_attention_heads=16,
    vocab_size=8000,
    max_position_embeddings=65536,
    attn_implementation=os.environ.get("ATTN", "sdpa"),
)
torch.set_default_dtype(torch.bfloat16)
with torch.device("cuda"):
    model = LlamaForCausalLM(cfg).eval()
torch.set_default_dtype(torch.float32)
new = int(os.environ.get("NEW", 600))
ids = torch.randint(3, 8000, (int(os.environ.get("BATCH", 512)), int(os.environ.get("PROMPT", 32))), device="cuda")
out = model.generate(ids, max_new_tokens=new, min_new_tokens=new, do_sample=False, pad_token_id=0)  # BLAME
