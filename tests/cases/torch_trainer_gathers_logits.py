"""Trainer.evaluate() with compute_metrics concatenates every batch's full logits on the card until it runs out.
verdict: oom-leak
says: eval_accumulation_steps|preprocess_logits_for_metrics
never: [Cc]ut the batch|1/0
fixed: --fixed
"""

import json
import sys
import tempfile
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

torch.cuda.set_per_process_memory_fraction(4 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
seen = []


class Watch(TrainerCallback):
    def on_prediction_step(self, *args, **kwargs):
        seen.append(torch.cuda.memory_allocated())


model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=128, n_head=4, use_cache=False, attn_implementation="eager"))
texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50000, (400, 64))]
trainer = Trainer(
    model,
    TrainingArguments(tempfile.mkdtemp(), per_device_eval_batch_size=8, report_to=[], disable_tqdm=True),
    eval_dataset=texts,
    compute_metrics=lambda p: {"rows": len(p.predictions)},
    callbacks=[Watch()],
    preprocess_logits_for_metrics=(lambda logits, _: logits.argmax(-1)) if "--fixed" in sys.argv else None,
)
try:
    trainer.evaluate()  # BLAME
finally:
    print("TRUTH", json.dumps({"batches": len(seen), "early": seen[1], "late": seen[-1]}), flush=True)
