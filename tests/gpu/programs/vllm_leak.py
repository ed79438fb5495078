"""Plants a leak in vLLM's engine, which imports this for `--worker-extension-cls vllm_leak.Extension`."""

from vllm.model_executor.models.llama import LlamaForCausalLM

KEPT = []
compute_logits = LlamaForCausalLM.compute_logits


def compute_and_keep(*arguments):
    logits = compute_logits(*arguments)
    KEPT.append(logits[-1].repeat(512))  # LEAK
    return logits


LlamaForCausalLM.compute_logits = compute_and_keep


class Extension:
    pass
