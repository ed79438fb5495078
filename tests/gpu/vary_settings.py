"""Settings of other projects' own scripts, for `gpuleak fit --vary`. They were chosen before it ran on any of them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    command: str
    """What follows `python`. It runs beside the folders that `programs/vary_inputs.py` makes."""
    name: str
    given: int
    """A value that runs out of memory."""
    unit: int = 1
    """The program takes only multiples of this."""
    has_whole_card: bool = False

    def arguments(self, projects: Path, value: int) -> list[str]:
        return [*(word.format(projects=projects) for word in self.command.split()), f"--{self.name}={value}"]


NANOGPT = """{projects}/nanoGPT/train.py --compile=False --max_iters=3 --eval_iters=2 --gradient_accumulation_steps=2
    --dataset=tokens --n_layer=6 --n_head=8"""
TIMM = "{projects}/pytorch-image-models/train.py --data-dir=images --num-classes=4 --epochs=1 --workers=2"
DIFFUSERS = """{projects}/diffusers/examples/unconditional_image_generation/train_unconditional.py
    --num_epochs=1 --eval_batch_size=1 --ddpm_num_inference_steps=2"""
FLAX = "{projects}/flax/examples/seq2seq/train.py --num_train_steps=6 --decode_frequency=4"
TRL = "--output_dir=out --max_steps=4 --save_strategy=no --report_to=none --gradient_checkpointing=false"
SFT, DPO = f"-m trl.scripts.sft {TRL}", f"-m trl.scripts.dpo {TRL}"
LORA = "--dtype=bfloat16 --use_peft --lora_target_modules=all-linear"
TRL_BATCH = "per_device_train_batch_size"

SETTINGS = {
    "nanogpt-batch": Setting(f"{NANOGPT} --n_embd=512 --block_size=256", "batch_size", 96),
    "nanogpt-length": Setting(f"{NANOGPT} --n_embd=512 --batch_size=4", "block_size", 8192),
    "nanogpt-width": Setting(f"{NANOGPT} --block_size=256 --batch_size=4", "n_embd", 3072, unit=8),
    "timm-batch": Setting(f"{TIMM} --model=resnet50", "batch-size", 192),
    "timm-amp-batch": Setting(f"{TIMM} --model=vit_base_patch16_224 --opt=adamw --amp", "batch-size", 192),
    "timm-resolution": Setting(f"{TIMM} --model=convnext_tiny --batch-size=16", "img-size", 768),
    "diffusers-batch": Setting(f"{DIFFUSERS} --train_data_dir=images/validation", "train_batch_size", 64),
    "diffusers-resolution": Setting(
        f"{DIFFUSERS} --train_data_dir=images/validation/0 --train_batch_size=2", "resolution", 512, unit=32
    ),
    "sft-batch": Setting(f"{SFT} --model_name_or_path=small --dataset_name=texts --max_length=512", TRL_BATCH, 128),
    "sft-length": Setting(
        f"{SFT} --model_name_or_path=small --dataset_name=books --{TRL_BATCH}=2", "max_length", 32768
    ),
    "dpo-batch": Setting(f"{DPO} --model_name_or_path=small --dataset_name=pairs", TRL_BATCH, 128),
    "flax-batch": Setting(FLAX, "batch_size", 65536),
    "flax-width": Setting(FLAX, "hidden_size", 16384),
    "sft-3b-batch": Setting(
        f"{SFT} --model_name_or_path=3b --dataset_name=texts --max_length=1024 --dtype=bfloat16",
        TRL_BATCH,
        128,
        has_whole_card=True,
    ),
    "lora-7b-length": Setting(
        f"{SFT} --model_name_or_path=7b --dataset_name=books --{TRL_BATCH}=1 {LORA}",
        "max_length",
        32768,
        has_whole_card=True,
    ),
}
