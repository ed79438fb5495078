/* Two cards and the account of what is on them.
   SIM_CARD_BYTES sets their size, SIM_DRIVER_VERSION the version. On the first card, SIM_OTHERS_BYTES is what other
   processes hold, and SIM_DRIVERS_BYTES what belongs to no process. CUDA_VISIBLE_DEVICES changes only the UUIDs, and
   SIM_MIG=1 makes each device a MIG instance. With SIM_INTEGRATED=1 the devices say that their memory is the host's. */
#define _GNU_SOURCE
#include "state.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t card_bytes, used[SIM_DEVICES], small_bytes[SIM_DEVICES], peak[SIM_DEVICES], live[SIM_DEVICES + 1][NO_MEMORY + 1];
static uint64_t others_bytes[SIM_DEVICES], drivers_bytes[SIM_DEVICES];
bool is_initialized;

int enter(void) { return pthread_mutex_lock(&lock); }
void leave(int *unused) { (void)unused; pthread_mutex_unlock(&lock); }

/* Unlike the real driver, this one works on in a forked child, so that tests can have children allocate. */
static void before_fork(void) { enter(); }
static void after_fork(void) { leave(NULL); }

uint64_t setting(const char *name, uint64_t otherwise) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 0) : otherwise;
}

int cuInit(unsigned flags) {
    LOCKED;
    if (flags) return INVALID_VALUE;
    if (!is_initialized) {
        card_bytes = setting("SIM_CARD_BYTES", 8192 * MIB);
        others_bytes[0] = setting("SIM_OTHERS_BYTES", 0);
        drivers_bytes[0] = setting("SIM_DRIVERS_BYTES", 0);
        used[0] = others_bytes[0] + drivers_bytes[0];
        pthread_atfork(before_fork, after_fork, after_fork);
    }
    is_initialized = true;
    return OK;
}

bool take_from_card(int device, int64_t bytes) {
    if (bytes > 0 && (uint64_t)bytes > card_bytes - used[device]) return false;
    used[device] += bytes;
    return true;
}

int64_t round_up(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

bool charge(int device, enum Memory memory, int64_t bytes) {
    if (memory == DEVICE_MEMORY) {
        /* Large blocks take whole pages; small ones share them, 512 bytes apart. */
        int64_t sign = bytes < 0 ? -1 : 1, size = sign * bytes;
        int64_t small = size <= (int64_t)MIB ? sign * round_up(size, 512) : 0;
        int64_t shared = round_up(small_bytes[device] + small, PAGE_BYTES) - round_up(small_bytes[device], PAGE_BYTES);
        if (!take_from_card(device, small ? shared : sign * round_up(size, PAGE_BYTES))) return false;
        small_bytes[device] += small;
    }
    account(device, memory, bytes);
    return true;
}

void account(int device, enum Memory memory, int64_t bytes) {
    live[device + 1][memory] += bytes;
    if (memory == DEVICE_MEMORY && live[device + 1][memory] > peak[device]) peak[device] = live[device + 1][memory];
}

SimCard sim_card(int device) {
    LOCKED;
    uint64_t own_bytes = used[device] - others_bytes[device] - drivers_bytes[device];
    return (SimCard){card_bytes, own_bytes, others_bytes[device], drivers_bytes[device]};
}

uint64_t sim_live_bytes(int device, enum Memory memory) { LOCKED; return live[device + 1][memory]; }
uint64_t sim_peak_bytes(int device) { LOCKED; return peak[device]; }

int cuDriverGetVersion(int *version) { *version = setting("SIM_DRIVER_VERSION", 13000); return OK; }
int cuDeviceGetCount(int *count) { *count = SIM_DEVICES; return is_initialized ? OK : NOT_INITIALIZED; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Simulated GPU %d", device); return OK; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = card_bytes; return device < SIM_DEVICES ? OK : INVALID_DEVICE; }

/* driver_for_frameworks.c has the other attributes. */
__attribute__((weak)) int sim_attribute(unsigned attribute);
int cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    enum { INTEGRATED = 18 };
    *value = attribute == INTEGRATED ? (int)setting("SIM_INTEGRATED", 0) : sim_attribute ? sim_attribute(attribute) : 0;
    return device < SIM_DEVICES ? OK : INVALID_DEVICE;
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    memset(uuid, 0xa0 + (visible && strlen(visible) > 2u * device ? visible[2 * device] - '0' : device), 16);
    return OK;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    cuDeviceGetUuid(uuid, device);
    if (setting("SIM_MIG", 0)) uuid[15] = 1;
    return OK;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    LOCKED;
    Context *context;
    int status = current(&context);
    if (status) return status;
    *free_bytes = card_bytes - used[context->device];
    *total_bytes = card_bytes;
    return OK;
}
