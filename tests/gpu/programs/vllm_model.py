"""Saves a Llama's configuration and a tokenizer in a folder. vLLM makes up the weights."""

import sys

from transformers import LlamaConfig
from yardstick.startup import tiny

sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 8, "num_attention_heads": 16}
LlamaConfig(**sizes, vocab_size=4096, architectures=["LlamaForCausalLM"]).save_pretrained(sys.argv[1])
tiny.tokenizer().save_pretrained(sys.argv[1])
