/* The simulated libcudart. RUNTIME_VERSION picks how it reaches the driver, as in NVIDIA's releases: by dlsym before
   11.3, then by cuGetProcAddress, and from 12 by its second form. With RUNTIME_VERSION 0 the driver is linked into it
   and hidden, so only the runtime's own calls can be seen. */
#include "sim.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define DRIVER_CALLS(X) \
    X(cuInit, , 2000, 0) X(cuCtxSetCurrent, , 4000, 0) X(cuMemGetInfo, _v2, 3020, 0) \
    X(cuDevicePrimaryCtxRetain, , 7000, 0) X(cuDevicePrimaryCtxRelease, , 7000, 0) X(cuDevicePrimaryCtxReset, , 7000, 0) \
    X(cuMemAlloc, _v2, 3020, 0) X(cuMemAllocPitch, _v2, 3020, 0) X(cuMemAllocManaged, , 6000, 0) X(cuMemFree, _v2, 3020, 0) \
    X(cuMemHostAlloc, , 2020, 0) X(cuMemFreeHost, , 2000, 0) X(cuMemHostRegister, _v2, 6050, 0) \
    X(cuMemHostUnregister, , 4000, 0) X(cuMemAllocAsync, , 11020, 0) X(cuMemFreeAsync, , 11020, 0) \
    X(cuMemAllocAsync, _ptsz, 11020, 2) X(cuMemFreeAsync, _ptsz, 11020, 2)

#define DECLARE(name, suffix, version, flags) __typeof__(name##suffix) *name##suffix;
static struct { DRIVER_CALLS(DECLARE) } driver;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int start_status = NO_DRIVER;
static Handle primary[SIM_DEVICES];
static _Thread_local int current_device, last_error;

static void release_contexts(void) {
    for (int device = 0; device < SIM_DEVICES; device++)
        if (primary[device]) driver.cuDevicePrimaryCtxRelease(device);
}

#if RUNTIME_VERSION
static void *fetch(void *library, const char *name, const char *symbol, int version, int flags) {
    void *function = NULL;
    if (RUNTIME_VERSION < 11030) return dlsym(library, symbol);
    if (RUNTIME_VERSION < 12000) {
        __typeof__(cuGetProcAddress) *resolve = dlsym(library, "cuGetProcAddress");
        resolve("cuGetProcAddress", (void **)&resolve, 11030, 0);
        resolve(name, &function, version, flags);
    } else {
        __typeof__(cuGetProcAddress_v2) *resolve = dlsym(library, "cuGetProcAddress_v2");
        resolve("", &function, 0, 0, NULL);
        resolve("cuGetProcAddress", (void **)&resolve, 12000, 0, NULL);
        resolve(name, &function, version, flags, NULL);
    }
    return function;
}
#define FETCH(name, suffix, version, flags) driver.name##suffix = fetch(library, #name, #name #suffix, version, flags);
#else
#define FETCH(name, suffix, version, flags) driver.name##suffix = name##suffix;
#endif

static void start(void) {
    void *library = RUNTIME_VERSION ? dlopen("libcuda.so.1", RTLD_NOW) : dlopen(NULL, RTLD_NOW);
    if (!library) return;
    DRIVER_CALLS(FETCH)
    start_status = driver.cuInit(getenv("SIM_INIT_FAILS") != NULL);
    if (start_status) dlclose(library);
    else atexit(release_contexts);
}

static int ready(void) {
    pthread_once(&once, start);
    if (start_status) return start_status;
    int status = OK;
    if (!__atomic_load_n(&primary[current_device], __ATOMIC_ACQUIRE)) {
        pthread_mutex_lock(&lock);
        if (!primary[current_device]) status = driver.cuDevicePrimaryCtxRetain(&primary[current_device], current_device);
        pthread_mutex_unlock(&lock);
    }
    return status ? status : driver.cuCtxSetCurrent(primary[current_device]);
}

static int finish(int status) { return status ? last_error = status : OK; }
#define FORWARD(call) int status = ready(); return finish(status ? status : driver.call)

int cudaGetLastError(void) { int error = last_error; last_error = OK; return error; }
int cudaGetDevice(int *device) { *device = current_device; return OK; }

int cudaSetDevice(int device) {
    if (device < 0 || device >= SIM_DEVICES) return finish(INVALID_DEVICE);
    current_device = device;
    return finish(ready());
}

int cudaDeviceReset(void) {
    int status = ready();
    if (status) return finish(status);
    primary[current_device] = 0;
    status = driver.cuDevicePrimaryCtxReset(current_device);
    return finish(status ? status : driver.cuDevicePrimaryCtxRelease(current_device));
}

int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) { FORWARD(cuMemGetInfo_v2(free_bytes, total_bytes)); }
int cudaMalloc(void **out, size_t bytes) { if (!bytes) return *out = NULL, OK; FORWARD(cuMemAlloc_v2((Address *)out, bytes)); }
int cudaMallocPitch(void **out, size_t *pitch, size_t width, size_t height) { FORWARD(cuMemAllocPitch_v2((Address *)out, pitch, width, height, 4)); }
int cudaMalloc3D(PitchedPointer *out, Extent extent) { FORWARD(cuMemAllocPitch_v2((Address *)out, &out->pitch, extent.width, extent.height * extent.depth, 4)); }
int cudaMallocManaged(void **out, size_t bytes, unsigned flags) { FORWARD(cuMemAllocManaged((Address *)out, bytes, flags)); }
int cudaFree(void *pointer) { FORWARD(cuMemFree_v2((Address)pointer)); }
int cudaMallocHost(void **out, size_t bytes) { FORWARD(cuMemHostAlloc((Address *)out, bytes, 0)); }
int cudaHostAlloc(void **out, size_t bytes, unsigned flags) { FORWARD(cuMemHostAlloc((Address *)out, bytes, flags)); }
int cudaFreeHost(void *pointer) { FORWARD(cuMemFreeHost((Address)pointer)); }
int cudaHostRegister(void *pointer, size_t bytes, unsigned flags) { FORWARD(cuMemHostRegister_v2((Address)pointer, bytes, flags)); }
int cudaHostUnregister(void *pointer) { FORWARD(cuMemHostUnregister((Address)pointer)); }
int cudaMallocAsync(void **out, size_t bytes, Handle stream) { FORWARD(cuMemAllocAsync((Address *)out, bytes, stream)); }
int cudaMallocAsync_ptsz(void **out, size_t bytes, Handle stream) { FORWARD(cuMemAllocAsync_ptsz((Address *)out, bytes, stream)); }
int cudaFreeAsync(void *pointer, Handle stream) { FORWARD(cuMemFreeAsync((Address)pointer, stream)); }
int cudaFreeAsync_ptsz(void *pointer, Handle stream) { FORWARD(cuMemFreeAsync_ptsz((Address)pointer, stream)); }
