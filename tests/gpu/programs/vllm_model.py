"""Saves a Llama's configuration and a tokenizer in a folder. vLLM makes up the weights.

Arguments: the folder, and the width, layers and heads.
"""

import sys

from transformers import LlamaConfig
from yardstick.startup import tiny

width, layers, heads = map(int, sys.argv[2:])
sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads}
sizes["intermediate_size"] = width * 11 // 4
LlamaConfig(**sizes, vocab_size=4096, architectures=["LlamaForCausalLM"]).save_pretrained(sys.argv[1])
tiny.tokenizer().save_pretrained(sys.argv[1])
