"""How to start, ask and misuse each inference server. The models are made up, so nothing is downloaded."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from support import harness, simulator
from support.harness import MIB, Json

PROGRAMS = Path(__file__).resolve().parent / "programs"
FRAMEWORK_PROGRAMS = harness.ROOT / "tests" / "frameworks" / "programs"
RECORDINGS = Path(__file__).resolve().parent / "server_recordings"
TOKENS_OUT, MOST_ERROR = 16, 0.02


def environment() -> dict[str, str]:
    """Ours, with the tests' modules to import, and with vLLM kept off the network."""
    path = [str(PROGRAMS), str(harness.ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    offline = {"HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
    return {**os.environ, **offline, "PYTHONPATH": os.pathsep.join(path)}


def prompt(request: int) -> list[int]:
    return [3 + (request + position) % 251 for position in range(8 + request * 97 % 900)]


class Server:
    path: str
    leak_source: Path
    """It has the leaking line, which ends in the comment LEAK."""
    too_large: list[str]
    """Arguments with which it runs out of memory on any card."""
    logged: dict[str, tuple[str, int]] = {}
    """For a purpose, the pattern of its size in the server's log, and that figure's unit."""
    largest_body: Json | None = None
    """A request that makes it take the most that a pass can."""

    def __init__(self, folder: Path, is_large: bool) -> None:
        """A small model leaves the card waiting for the host. A large one keeps the card busy, as served ones do."""
        self.folder, self.is_large = folder, is_large

    def command(self, port: int) -> list[str | Path]:
        raise NotImplementedError

    def leaking_command(self, port: int) -> list[str | Path]:
        raise NotImplementedError

    def body(self, request: int) -> Json:
        raise NotImplementedError

    def output(self, answer: Json) -> object:
        """The part of an answer that is the same in every run."""
        raise NotImplementedError

    @classmethod
    def sizes(cls, process: Json) -> dict[str, int]:
        """gpuleak's figures at the peak, by purpose. No log counts ggml's scratch pool."""
        sizes: Counter[str] = Counter()
        for site in process["sites"]:
            if site["memory"] == "device" and not site["segment"] and site["layer"] != "ggml":
                sizes[site["purpose"]] += site["bytes_at_peak"]
        return dict(sizes)

    @classmethod
    def sizes_in_log(cls, log: str) -> dict[str, list[float]]:
        """Each size, and how much rounding may have changed it. The logs have two decimals."""
        return {name: [float(re.findall(it, log)[-1]) * unit, unit / 200] for name, (it, unit) in cls.logged.items()}

    @classmethod
    def disagreements(cls, process: Json, logged: dict[str, list[float]]) -> list[str]:
        own = cls.sizes(process)
        return [it for it, (size, rounding) in logged.items() if abs(own[it] - size) > MOST_ERROR * size + rounding]


class Vllm(Server):
    path = "v1/completions"
    leak_source = PROGRAMS / "vllm_leak.py"
    too_large = ["--kv-cache-memory-bytes", str(1 << 40)]
    logged = {
        "weights": (r"Model loading took ([\d.]+) GiB", 1024 * MIB),
        "key-value-cache": (r"Available KV cache memory: ([\d.]+) GiB", 1024 * MIB),
        "activations": (r"([\d.]+) GiB for peak activation", 1024 * MIB),
        "graphs": (r"([\d.]+) GiB for CUDAGraph memory", 1024 * MIB),
    }
    largest_body = {"prompt": [[3] * 2000] * 16, "max_tokens": 1}

    def __init__(self, folder: Path, is_large: bool) -> None:
        super().__init__(folder, is_large)
        sizes = ["4096", "32", "32"] if is_large else ["2048", "8", "16"]
        subprocess.run([sys.executable, PROGRAMS / "vllm_model.py", folder, *sizes], env=environment(), check=True)

    def command(self, port: int) -> list[str | Path]:
        model = ["--load-format", "dummy", "--dtype", "bfloat16", "--attention-backend", "TRITON_ATTN"]
        share = "0.3" if self.is_large else "0.1"
        sizes = ["--gpu-memory-utilization", share, "--max-num-seqs", "16", "--no-enable-prefix-caching"]
        return ["vllm", "serve", self.folder, "--host", "127.0.0.1", "--port", str(port), *model, *sizes]

    def leaking_command(self, port: int) -> list[str | Path]:
        return [*self.command(port), "--worker-extension-cls", f"{self.leak_source.stem}.Extension"]

    def body(self, request: int) -> Json:
        return {"prompt": prompt(request), "max_tokens": TOKENS_OUT, "temperature": 0, "ignore_eos": True}

    def output(self, answer: Json) -> object:
        return answer["choices"][0]["text"]

    @classmethod
    def sizes(cls, process: Json) -> dict[str, int]:
        """vLLM's "activation" is all that its first pass takes through PyTorch, with the workspace that it leaves."""
        sizes, card = super().sizes(process), process["devices"][0]["card"]
        arrays = [site for site in process["sites"] if site["layer"] == "pytorch"]
        left = sum(it["live_bytes"] for it in arrays if "profile_run" in [frame["function"] for frame in it["stack"]])
        return sizes | {"activations": sizes["activations"] + left, "graphs": card["graph_capture_bytes"]}


class LlamaCpp(Server):
    path = "completion"
    leak_source = FRAMEWORK_PROGRAMS / "llama_contexts.c"
    too_large = ["-c", str(1 << 24), "-np", "16"]
    logged = {
        purpose: (rf"CUDA0 +{name} buffer size = +([\d.]+) MiB", MIB)
        for purpose, name in {"weights": "model", "key-value-cache": "KV", "activations": "compute"}.items()
    }

    def __init__(self, folder: Path, is_large: bool) -> None:
        super().__init__(folder, is_large)
        self.model, sizes = folder / "model.gguf", ["4096", "28", "32"] if is_large else []
        subprocess.run([sys.executable, FRAMEWORK_PROGRAMS / "make_gguf.py", self.model, *sizes], check=True)

    def command(self, port: int) -> list[str | Path]:
        sizes = ["--fit", "off", "-c", "16384", "-np", "8", "--threads", "2", "--cache-ram", "0"]
        return ["llama-server", "-m", self.model, "--host", "127.0.0.1", "--port", str(port), *sizes]

    def leaking_command(self, port: int) -> list[str | Path]:
        """llama-server loads no user code, so this is a program of our own on its library. It needs no request."""
        prefix = Path(shutil.which("llama-server") or "").resolve().parent.parent
        libraries = [*simulator.link_to(prefix / "lib" / "libllama.so"), "-Wl,--allow-shlib-undefined"]
        program = simulator.compile_c(
            self.folder / "contexts", "-g", f"-I{prefix}/include", self.leak_source, *libraries
        )
        return [program, self.model, "keep", "400"]

    def body(self, request: int) -> Json:
        options = {"temperature": 0, "ignore_eos": True, "cache_prompt": False, "return_tokens": True}
        return {"prompt": prompt(request), "n_predict": TOKENS_OUT, **options}

    def output(self, answer: Json) -> object:
        return answer["tokens"]


class OnnxRuntime(Server):
    path = ""
    leak_source = PROGRAMS / "onnx_server.py"
    too_large = ["gpu_mem_limit", str(64 * MIB)]

    def command(self, port: int) -> list[str | Path]:
        return [sys.executable, self.leak_source, str(port)]

    def leaking_command(self, port: int) -> list[str | Path]:
        return [*self.command(port), "keep", "1"]

    def body(self, request: int) -> Json:
        return {"rows": 8192 - request * 97 % 4096}

    def output(self, answer: Json) -> object:
        return answer


SERVERS: dict[str, type[Server]] = {"vllm": Vllm, "llama.cpp": LlamaCpp, "onnxruntime": OnnxRuntime}
