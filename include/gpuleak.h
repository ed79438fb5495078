/* gpuleak's API for C, C++ and CUDA programs. Copy this file into your project.
   There is no library to link (but before glibc 2.34, add -ldl), and without gpuleak each call does nothing. */
#ifndef GPULEAK_H
#define GPULEAK_H

#include <dlfcn.h>
#include <string.h>

/* Names this moment and stores what is held now, for `gpuleak diff`. The first and last eight marks are kept, with the
   first 200 bytes of their names. Any thread may call it, but no signal handler. */
static __inline__ void gpuleak_mark(const char *name) {
    /* Looked up and not declared weak, because the linker drops a weak reference from a fixed-position executable. */
    void *found = dlsym(/* RTLD_DEFAULT */ NULL, "gpuleak_set_mark");
    void (*set_mark)(const char *);
    if (found) {
        memcpy(&set_mark, &found, sizeof set_mark);
        set_mark(name);
    } else {
        (void)dlerror();
    }
}

#endif
