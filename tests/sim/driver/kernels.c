/* Modules of one kernel each, which never runs. Only SIM_MODULE code takes memory; any other is accepted for free.
   SIM_LOAD_MS is how long a kernel's first launch goes on after it has taken its memory. */
#include "state.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))

typedef struct { int64_t taken_bytes, waiting_bytes; size_t more_words; } Module;

enum { MODULES = 1024 };
static Module modules[MODULES]; /* The first stands for all real code. */
static size_t loaded = 1;

static Module *module_of(Handle handle) { return handle - (Handle)modules < sizeof modules ? (Module *)handle : modules; }

int cuModuleLoadData(Handle *out, const void *code) {
    LOCKED;
    size_t load_mib, kernel_mib, more_words = 0;
    *out = (Handle)modules;
    if (!code || strncmp(code, "simulated ", 10) || sscanf(code, "simulated %zu %zu %zu", &load_mib, &kernel_mib, &more_words) < 2)
        return OK;
    int status = loaded < MODULES ? take_for_context(load_mib * MIB) : OUT_OF_MEMORY;
    if (status) return status;
    modules[loaded] = (Module){load_mib * MIB, kernel_mib * MIB, more_words};
    *out = (Handle)&modules[loaded++];
    return OK;
}

int cuModuleUnload(Handle handle) {
    LOCKED;
    take_for_context(-module_of(handle)->taken_bytes);
    *module_of(handle) = (Module){0};
    return OK;
}

int cuModuleGetFunction(Handle *kernel, Handle module, UNUSED const char *name) { *kernel = (Handle)module_of(module); return OK; }

static int take_waiting_bytes(Module *module) {
    LOCKED;
    int status = take_for_context(module->waiting_bytes);
    if (status) return status;
    module->taken_bytes += module->waiting_bytes;
    __atomic_store_n(&module->waiting_bytes, 0, __ATOMIC_RELAXED);
    return OK;
}

static __attribute__((noinline)) int load_lazily(Module *module) {
    int status = take_waiting_bytes(module);
    usleep(1000 * setting("SIM_LOAD_MS", 0));
    return status;
}

/* Every kernel has two parameters: a number, and a structure of two addresses. A third number in a module's code adds so many
   words to the structure. SIM_OLD_DRIVER=1 is from before CUDA 12.4. */
int cuFuncGetParamInfo(Handle kernel, size_t index, size_t *offset, size_t *bytes) {
    if (setting("SIM_OLD_DRIVER", 0)) return NOT_FOUND;
    if (index > 1) return INVALID_VALUE;
    *offset = index * sizeof(Address);
    *bytes = index ? (2 + module_of(kernel)->more_words) * sizeof(Address) : sizeof(int);
    return OK;
}

/* These copies move nothing. */
int cuMemcpyDtoH_v2(UNUSED void *to, UNUSED Address from, UNUSED size_t bytes) { return OK; }
int cuMemcpyDtoD_v2(UNUSED Address to, UNUSED Address from, UNUSED size_t bytes) { return OK; }
/* Nor do these read their arguments. Each is a function of its own, since a hook is known by its address. */
#define ACCEPTS(name) __attribute__((weak, noipa)) int name(void) { return OK; }
ACCEPTS(cuMemcpyHtoD_v2) ACCEPTS(cuMemcpyAsync) ACCEPTS(cuMemcpyBatchAsync) ACCEPTS(cuMemcpyBatchAsync_v2)
ACCEPTS(cuMemcpy3DBatchAsync_v2) ACCEPTS(cuMemcpy3DPeer) ACCEPTS(cuMemsetD8Async) ACCEPTS(cuTexObjectCreate)
ACCEPTS(cuIpcGetMemHandle) ACCEPTS(cuMemcpyOfTheFuture)

/* A repeated launch takes no lock, so that timing it shows the hook's cost. */
int cuLaunchKernel(Handle kernel, UNUSED unsigned grid_x, UNUSED unsigned grid_y, UNUSED unsigned grid_z,
                   UNUSED unsigned block_x, UNUSED unsigned block_y, UNUSED unsigned block_z, UNUSED unsigned shared_bytes,
                   UNUSED Handle stream, UNUSED void **arguments, UNUSED void **extra) {
    Module *module = module_of(kernel);
    return __atomic_load_n(&module->waiting_bytes, __ATOMIC_RELAXED) ? load_lazily(module) : OK;
}
