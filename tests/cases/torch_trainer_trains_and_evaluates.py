"""Trainer trains with gradient accumulation and evaluates a classifier now and then.
verdict: healthy
"""

import tempfile
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

model = BertForSequenceClassification(BertConfig(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256))
rows = [{"input_ids": ids, "labels": int(ids[0]) % 2} for ids in torch.randint(30000, (320, 32))]
arguments = TrainingArguments(
    tempfile.mkdtemp(),
    num_train_epochs=3,
    gradient_accumulation_steps=2,
    eval_strategy="epoch",
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
)
Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=lambda p: {"rows": len(p.predictions)}).train()
