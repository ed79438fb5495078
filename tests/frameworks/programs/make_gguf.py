"""Writes a Llama of 65 MiB with random weights and a vocabulary of single bytes, for llama.cpp.

Arguments: the file and, for a larger one, its width, layers and heads.
"""

import functools
import sys

import gguf
import numpy

WIDTH, LAYERS, HEADS = map(int, sys.argv[2:] or [512, 8, 8])
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(1 << 20)
writer.add_embedding_length(WIDTH)
writer.add_block_count(LAYERS)
writer.add_feed_forward_length(4 * WIDTH)
writer.add_head_count(HEADS)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_tokenizer_model("llama")
tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
writer.add_token_list(tokens)
writer.add_token_types([2, 3, 3] + [6] * 256)
shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH), "output_norm": (WIDTH,)}
for layer in range(LAYERS):
    own = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], (WIDTH, WIDTH))
    own |= {"ffn_gate": (4 * WIDTH, WIDTH), "ffn_up": (4 * WIDTH, WIDTH), "ffn_down": (WIDTH, 4 * WIDTH)}
    own |= {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}


@functools.cache
def weights(shape):
    """Tensors of one shape share their values, since drawing billions would take minutes."""
    values = numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)
    return (values / WIDTH**0.5).astype(numpy.float16) if len(shape) > 1 else values


for name, shape in shapes.items():
    writer.add_tensor(f"{name}.weight", weights(shape))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
