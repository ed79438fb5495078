"""The compilers and the glibc 2.17 that the release is built with, and the oldest Python that it supports."""

from environments import Environment

TOOLCHAIN = Environment(
    "release", ("python=3.6", "gcc_linux-64=13", "gxx_linux-64=13", "sysroot_linux-64=2.17", "patchelf")
)
GCC = TOOLCHAIN.folder / "bin" / "x86_64-conda-linux-gnu-gcc"
GLIBC = TOOLCHAIN.folder / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
