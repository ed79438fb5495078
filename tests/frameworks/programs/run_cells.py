"""Runs the cells in a JSON list in a real IPython kernel, and prints each one's outputs as JSON."""

import json
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(timeout=120)
outputs = []


def collect(message):
    content = message["content"]
    outputs[-1] += content.get("text", "") + (content["ename"] + "\n" if message["msg_type"] == "error" else "")


for cell in json.loads(sys.argv[1]):
    outputs.append("")
    client.execute_interactive(cell, output_hook=collect, stop_on_error=False, timeout=240)
manager.shutdown_kernel(now=True)
print(json.dumps(outputs))
