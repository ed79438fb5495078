"""`%load_ext gpuleak` and `%gpuleak`."""

import linecache
import os
import re
import sys
from typing import Any, Dict, Optional, Tuple

from . import _install, _library
from ._report import NOTHING_YET

# Once one of these is loaded, its calls are bound, and would never reach gpuleak.
CUDA_USERS = re.compile(r"/(libcuda|libcudart|libc10|libmxnet|libgpuarray|libtensorflow_framework)[.-]")
TOO_LATE = (
    "gpuleak: loaded too late, since {} is in use already. "
    "Restart the kernel, and run %load_ext gpuleak before importing any GPU framework."
)
WITHOUT_PRELOAD = (
    "gpuleak: watching PyTorch, and libraries that call a shared CUDA runtime. Without the preload it cannot see CuPy, "
    "JAX, Numba or the context's own memory; for those, start Jupyter with `gpuleak run`."
)


def loaded_cuda_user() -> Optional[str]:
    with open("/proc/self/maps", errors="replace") as maps:
        found = CUDA_USERS.search(maps.read())
    return found.group(1) if found else None


def preload_in_commands() -> None:
    others = [path for path in re.split("[ :]", os.environ.get("LD_PRELOAD", "")) if path]
    if not any(path.endswith("libgpuleak.so") for path in others):
        os.environ["LD_PRELOAD"] = ":".join([*others, _install.library()])


class Cells:
    """Gives the recording each cell's source, which is in no file."""

    def __init__(self, compiler: Any) -> None:
        # They wait here until the first use of CUDA.
        self.waiting: Dict[str, Tuple[int, str]] = {}
        for file, number in getattr(compiler, "_filename_map", {}).items():
            self.add(file, number)
        remember = compiler.cache

        def cache(code: str, number: int = 0, *arguments: Any, **keywords: Any) -> str:
            file: str = remember(code, number, *arguments, **keywords)
            self.add(file, number)
            return file

        compiler.cache = cache

    def add(self, file: str, number: int) -> None:
        self.waiting[file] = (number, "".join(linecache.getlines(file)))
        self.store()

    def store(self) -> None:
        for file, (number, text) in list(self.waiting.items()):
            if not _library.add_cell(file, f"Cell In[{number}]", text):
                return
            del self.waiting[file]


def load(shell: Any) -> None:
    preload_in_commands()
    if not _library.is_loaded():
        obstacle = loaded_cuda_user()
        if obstacle:
            message = TOO_LATE.format(obstacle)
            shell.register_magic_function(lambda line: print(message, file=sys.stderr), magic_name="gpuleak")
            print(message, file=sys.stderr)
            return
        _library.load()
        print(WITHOUT_PRELOAD)
    cells = Cells(shell.compile)

    def answer(question: str) -> Optional[str]:
        recording = _library.recording()
        return _library.ask("for-python", question, recording) if recording else None

    def gpuleak(line: str) -> None:
        """Shows what holds GPU memory now."""
        cells.store()
        _library.look()
        print(answer("held-now") or NOTHING_YET, end="")

    def after_cell(result: Any) -> None:
        cells.store()
        # The holders were searched at the failure. By now the traceback of an earlier one has been replaced.
        if _library.take_error() and not getattr(result, "success", True):
            print(answer("out-of-memory") or "", end="", file=sys.stderr)

    shell.register_magic_function(gpuleak)
    shell.events.register("post_run_cell", after_cell)
