/* Another preloaded library that wraps dlsym. With CHAINS it calls the next one; otherwise it goes straight to glibc's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef __aarch64__
#define FIRST_GLIBC "GLIBC_2.17"
#else
#define FIRST_GLIBC "GLIBC_2.2.5"
#endif

typedef void *Dlsym(void *, const char *);

void *dlsym(void *handle, const char *name) {
    Dlsym *real = (Dlsym *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
#ifdef CHAINS
    real = (Dlsym *)real(RTLD_NEXT, "dlsym");
#endif
    if (!strcmp(name, "cuGetProcAddress_v2")) puts("the other dlsym was asked");
    return real(handle, name);
}
