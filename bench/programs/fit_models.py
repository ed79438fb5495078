"""The models that `gpuleak fit` is measured on. Each comes with a function from a batch size to a loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

Work = tuple[nn.Module, Callable[[int], Any]]
WORDS = 8000


def words(*shape: int) -> torch.Tensor:
    return torch.randint(WORDS, shape, device="cuda")


def numbers(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda")


def classifier(model: nn.Module, *shape: int) -> Work:
    return model, lambda batch: cross_entropy(model(numbers(batch, *shape)), words(batch) % 10)


def mlp() -> Work:
    blocks = [nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)) for _ in range(6)]
    return classifier(nn.Sequential(*blocks, nn.Linear(512, 10)), 512)


def wide() -> Work:
    """Its optimizer takes more than its activations."""
    return classifier(nn.Sequential(*(nn.Linear(3072, 3072) for _ in range(6))), 3072)


def convolutions(inputs: int, outputs: int) -> nn.Module:
    first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
    return nn.Sequential(first, nn.GroupNorm(8, outputs), nn.SiLU(), second, nn.GroupNorm(8, outputs), nn.SiLU())


def convnet() -> Work:
    blocks = [convolutions(inputs, 64) for inputs in (3, 64)]
    return classifier(nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)), 3, 48, 48)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = nn.Linear(1, 32)
        self.first, self.last = nn.Conv2d(3, 32, 1), nn.Conv2d(32, 3, 1)
        self.down = nn.ModuleList(convolutions(width, 2 * width) for width in (32, 64, 128))
        self.up = nn.ModuleList(convolutions(4 * width, width) for width in (128, 64, 32))

    def forward(self, images: torch.Tensor, times: torch.Tensor) -> Any:
        images, skips = self.first(images) + self.time(times)[..., None, None], []
        for block in self.down:
            skips.append(block(images))
            images = nn.functional.avg_pool2d(skips[-1], 2)
        for block in self.up:
            images = block(torch.cat([nn.functional.interpolate(images, scale_factor=2), skips.pop()], 1))
        return self.last(images)


def unet() -> Work:
    model = UNet()

    def loss(batch: int) -> Any:
        images, noise, times = numbers(batch, 3, 64, 64), numbers(batch, 3, 64, 64), numbers(batch, 1)
        return mse_loss(model(images + noise * times[..., None, None], times), noise)

    return model, loss


class Language(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.embedding, self.layers, self.head = nn.Embedding(WORDS, 256), nn.ModuleList(layers), nn.Linear(256, WORDS)

    def forward(self, ids: torch.Tensor) -> Any:
        states = self.embedding(ids)
        for layer in self.layers:
            states = layer(states)[0] if isinstance(layer, nn.LSTM) else layer(states)
        return self.head(states)


def predictor(model: nn.Module, make_ids: Callable[[int], torch.Tensor]) -> Work:
    def loss(batch: int) -> Any:
        ids = make_ids(batch)
        return cross_entropy(model(ids).flatten(0, 1), ids.flatten())

    return model, loss


def encoder() -> nn.Module:
    return Language(*(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(6)))


def transformer() -> Work:
    return predictor(encoder(), lambda batch: words(batch, 128))


def varying() -> Work:
    lengths = iter([96, 144, 64, 120] * 1000)
    return predictor(encoder(), lambda batch: words(batch, next(lengths)))


def lstm() -> Work:
    """Its batch is the second dimension."""
    return predictor(Language(nn.LSTM(256, 256, 2)), lambda batch: words(70, batch))


def resnet() -> Work:
    import torchvision

    return classifier(torchvision.models.resnet50(), 3, 224, 224)


def vit() -> Work:
    import timm

    return classifier(timm.create_model("vit_small_patch16_224"), 3, 224, 224)


def with_own_loss(model: nn.Module) -> Work:
    def loss(batch: int) -> Any:
        ids = words(batch, 256)
        return model(input_ids=ids, labels=ids).loss

    return model, loss


def gpt2() -> Work:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_layer": 6, "n_embd": 384, "n_head": 6, "vocab_size": WORDS}
    return with_own_loss(GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False)))


def t5() -> Work:
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(d_model=256, d_ff=1024, num_layers=3, vocab_size=WORDS, decoder_start_token_id=0, use_cache=False)
    return with_own_loss(T5ForConditionalGeneration(config))


def lora() -> Work:
    from peft import LoraConfig, get_peft_model
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 8, "num_attention_heads": 8}
    model = LlamaForCausalLM(LlamaConfig(**sizes, vocab_size=WORDS, use_cache=False)).bfloat16()
    return with_own_loss(get_peft_model(model, LoraConfig(r=16, target_modules=["q_proj", "v_proj"])))
