/* A preload that leaves no room under any folder named full-disk, and none for growing under filling-disk.
   A real full disk would need root. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int posix_fallocate(int file, off_t offset, off_t bytes) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0) return errno;
    if (strstr(path, "/full-disk/") || (offset && strstr(path, "/filling-disk/"))) return ENOSPC;
    return ((__typeof__(posix_fallocate) *)dlsym(RTLD_NEXT, "posix_fallocate"))(file, offset, bytes);
}
