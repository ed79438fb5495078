"""Where the command and the library are."""

import os
import shutil
import subprocess
import sysconfig

# From the folder that holds this package to the one that holds the command installed with it.
_COMMAND_FOLDERS = [
    "../target/release",  # the checkout
    "bin",  # pip install --target
    "../../../bin",  # PREFIX/lib/pythonX.Y/site-packages: an environment, --user or --prefix
]


def command() -> str:
    """The command's absolute path. PATH comes last: a notebook kernel's often leads to another environment."""
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    folders = [os.path.normpath(os.path.join(packages, folder)) for folder in _COMMAND_FOLDERS]
    for folder in [*folders, sysconfig.get_path("scripts"), *os.get_exec_path()]:
        found = shutil.which(os.path.abspath(os.path.join(folder, "gpuleak")))
        if found:
            return found
    raise FileNotFoundError(
        f"the gpuleak command is neither installed with the package in {packages} nor on PATH. "
        "Install the wheel again with `pip install --upgrade --force-reinstall`, or in a checkout run "
        "`cargo build --release`"
    )


def library() -> str:
    """An absolute path to libgpuleak.so that LD_PRELOAD can hold."""
    result = subprocess.run([command(), "lib"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, check=False)
    if result.returncode:
        reason = os.fsdecode(result.stderr).strip()
        raise FileNotFoundError(reason or f"`gpuleak lib` ended with status {result.returncode}")
    return os.fsdecode(result.stdout.rstrip(b"\n"))
