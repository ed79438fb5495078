"""Prints what a process could notice of gpuleak: threads, signal handlers and descriptors."""

import os

with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("Threads", "SigCgt", "SigBlk"))], os.listdir("/proc/self/fd"))
