"""LoRA on a bf16 Llama, with a batch over three times too large. It fails early in the first forward pass.
verdict: oom-working-set
batch: 64
never: [Mm]ixed precision
"""
import os
import torch
from transformers import LlamaConfig, LlamaForCausalLM
from peft import LoraConfig, get_peft_model

torch.cuda.set_per_process_memory_fraction(6 * 2**30 / torch.cuda.mem_get_info()[1])
cfg = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=16, num_attention_heads=16, vocab_size=32000, use_cache=False)
torch.set_default_dtype(torch.bfloat16)
with torch.device("cuda"):
    model = LlamaForCausalLM(cfg)
torch.set_default_dtype(torch.float32)
model = get_peft_model(model, LoraConfig(r=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")).train()
opt = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4)


def train(batch, steps):
    for _ in range(steps):
        ids = torch.randint(0, 32000, (batch, 256), device="cuda")
        loss = model(input_ids=ids, labels=ids).loss  # BLAME
        loss.backward()
        opt.step()
        opt.zero_grad()


train(int(os.environ.get("BATCH", 64)), 4)
