"""Where the command and the library are."""

import os
import shutil
import subprocess


def command() -> str:
    in_checkout = os.path.join(os.path.dirname(__file__), "..", "..", "target", "release")
    found = shutil.which("gpuleak", path=in_checkout) or shutil.which("gpuleak")
    if not found:
        raise FileNotFoundError("the gpuleak command is not on PATH. Install the gpuleak wheel")
    return found


def library() -> str:
    return os.fsdecode(subprocess.check_output([command(), "lib"]).rstrip(b"\n"))
