"""A server that never uses CUDA itself. One worker has ended; its other worker's child keeps 2 MiB."""

import subprocess
import sys

role = sys.argv[1]
if role == "server":
    subprocess.run([sys.executable, __file__, "ended"], check=True)
    subprocess.run([sys.executable, __file__, "middle"], check=True, start_new_session=True)
elif role == "middle":
    subprocess.run([sys.executable, __file__, "worker"], check=True)
else:
    from cuda_by_ctypes import allocate

    allocate((2 if role == "worker" else 1) << 20)
    if role == "worker":
        print("ready", flush=True)
        sys.stdin.read()
