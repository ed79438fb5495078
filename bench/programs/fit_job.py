"""Runs a few steps of one of `fit_models`, as a user's script would, and prints PyTorch's own peak.

fit_job.py SETTINGS   runs one job; SETTINGS is a `Job` as JSON
fit_job.py            runs one for each line of input, each in a new process, without importing PyTorch again
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import fit_models
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

STEPS = 4


def checkpoint_blocks(module: nn.Module) -> None:
    for name, child in module.named_children():
        if name.isdigit():
            child.forward = functools.partial(checkpoint, child.forward, use_reentrant=False)
        else:
            checkpoint_blocks(child)


def wait_for_turn(path: str) -> None:
    """Has the card until the process ends. The file says how many bytes are in use while no job runs."""
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    idle_bytes = int(os.read(descriptor, 100))
    while torch.cuda.device_memory_used(0) > idle_bytes + (64 << 20):
        time.sleep(0.02)


@dataclass
class Job:
    model: str
    batch: int
    loop: str = "train"
    cap_bytes: int = 0
    is_unlimited: bool = False
    accumulation: int = 1
    # The kind of a remedy to apply.
    remedy: str = ""
    # The simulated driver has no cuDNN.
    cudnn: bool = True
    # Jobs that name the same file start side by side, but take turns on the card.
    turns: str = ""

    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        return torch.optim.AdamW(trained, 1e-4, fused=self.remedy == "optimizer-temporaries" or None)

    def train(self, model: nn.Module, loss: Callable[[int], Any]) -> None:
        optimizer = self.optimizer(model)
        for _ in range(STEPS):
            for _ in range(self.accumulation):
                loss(self.batch).backward()
            optimizer.step()
            optimizer.zero_grad()

    def compile(self, model: nn.Module, loss: Callable[[int], Any]) -> None:
        model.compile()
        self.train(model, loss)

    def infer(self, model: nn.Module, loss: Callable[[int], Any]) -> None:
        """It forgets to turn gradients off."""
        model.eval()
        with torch.no_grad() if self.remedy == "no-grad" else contextlib.nullcontext():
            for _ in range(3 * STEPS):
                loss(self.batch).item()

    def trainer(self, model: nn.Module, _loss: Callable[[int], Any]) -> None:
        from transformers import Trainer, TrainingArguments

        ids = torch.randint(fit_models.WORDS, (STEPS * self.batch * self.accumulation, 256))
        with tempfile.TemporaryDirectory() as folder:
            sizes = {"per_device_train_batch_size": self.batch, "gradient_accumulation_steps": self.accumulation}
            is_narrow = self.remedy == "precision"
            arguments = TrainingArguments(folder, **sizes, max_steps=STEPS, bf16=is_narrow, report_to=[])
            # With several cards, it would take that many batches at once.
            arguments._n_gpu = 1
            Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in ids]).train()

    def lightning(self, model: nn.Module, loss: Callable[[int], Any]) -> None:
        import lightning

        job = self

        class Task(lightning.LightningModule):
            def training_step(self, _batch: int) -> Any:
                return loss(job.batch)

            def configure_optimizers(self) -> torch.optim.Optimizer:
                return job.optimizer(self)

        task = Task()
        task.model = model
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(devices=1, max_steps=STEPS, accumulate_grad_batches=self.accumulation, **quiet)
        trainer.fit(task, range(9999))

    def peak_bytes(self) -> int:
        torch.backends.cudnn.enabled = self.cudnn
        if self.remedy == "allocator":
            torch.cuda.memory._set_allocator_settings("expandable_segments:True")
        if self.is_unlimited:
            os.environ.pop("SIM_CARD_BYTES", None)
        elif self.cap_bytes:
            torch.cuda.set_per_process_memory_fraction(self.cap_bytes / torch.cuda.mem_get_info()[1])
        model, loss = getattr(fit_models, self.model)()
        if self.remedy == "checkpointing":
            checkpoint_blocks(model)
        if self.remedy == "precision" and self.loop == "infer":
            model.bfloat16()
            torch.set_default_dtype(torch.bfloat16)
        elif self.remedy == "precision":
            loss = torch.autocast("cuda", torch.bfloat16)(loss)
        if self.turns:
            wait_for_turn(self.turns)
        getattr(self, self.loop)(model.cuda(), loss)
        return int(torch.cuda.max_memory_allocated())


def answer(settings: str) -> None:
    """Prints the peak, `null` if memory ran out, or any other error as a string."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result: int | str | None = Job(**json.loads(settings)).peak_bytes()
    except Exception as error:
        # On a full card, cuDNN calls its own failed allocations internal errors.
        has_run_out = any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED", "STATUS_INTERNAL_ERROR"))
        result = None if has_run_out else traceback.format_exc()
    print(json.dumps(result), flush=True)


def serve() -> None:
    # An optimizer imports this, which takes seconds.
    import torch._dynamo  # noqa: F401

    while settings := sys.stdin.readline():
        if not os.fork():
            answer(settings)
            os._exit(0)
        if status := os.wait()[1]:
            print(json.dumps(f"the job ended with status {status}"), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(Job(**json.loads(sys.argv[1])).peak_bytes())
    else:
        serve()
