"""Loads each plugin privately. An error shows in cudaGetLastError only if the call reached the plugin's own runtime."""

import ctypes
import sys

for plugin in [ctypes.CDLL(path, ctypes.RTLD_LOCAL) for path in sys.argv[1:]]:
    print(plugin.plugin_allocate(ctypes.c_size_t(1 << 20)), plugin.plugin_allocate(ctypes.c_size_t(1 << 50)))
