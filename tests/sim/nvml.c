/* The simulated libnvidia-ml. The neighbour that holds SIM_OTHERS_BYTES has the id of this process's parent.
   SIM_NEIGHBOURS splits it among that many.
   With SIM_CONTAINER=1 the ids are another namespace's, and with SIM_NVML_FAILS=1 it does not start. */
#include "sim.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NVML_NOT_FOUND = 6, NVML_TOO_SMALL = 7, NVML_NO_DRIVER = 9, ABOVE_ANY_PID = 1 << 22 };
typedef struct { unsigned version; uint64_t total, reserved, free, used; } MemoryInfo;
typedef struct { unsigned pid; uint64_t bytes; unsigned gpu_instance, compute_instance; } ProcessInfo;

/* NVML numbers the cards in its own way. */
static const int CUDA_DEVICES[SIM_DEVICES] = {1, 0};

int nvmlInit_v2(void) { return getenv("SIM_NVML_FAILS") ? NVML_NO_DRIVER : OK; }
int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetHandleByUUID(const char *uuid, const int **device) {
    unsigned first_byte;
    if (sscanf(uuid, "GPU-%2x", &first_byte) != 1) return NVML_NOT_FOUND;
    for (*device = CUDA_DEVICES; *device < CUDA_DEVICES + SIM_DEVICES; ++*device)
        if (first_byte == 0xa0u + **device) return OK;
    return NVML_NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo_v2(const int *device, MemoryInfo *out) {
    SimCard card = sim_card(*device);
    uint64_t used = card.own_bytes + card.others_bytes + card.drivers_bytes, reserved = 100 * MIB;
    *out = (MemoryInfo){out->version, card.total_bytes + reserved, reserved, card.total_bytes - used, used};
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const int *device, unsigned *count, ProcessInfo *out) {
    SimCard card = sim_card(*device);
    unsigned room = *count, shift = getenv("SIM_CONTAINER") ? ABOVE_ANY_PID : 0;
    unsigned neighbours = !card.others_bytes ? 0 : getenv("SIM_NEIGHBOURS") ? atoi(getenv("SIM_NEIGHBOURS")) : 1;
    *count = (card.own_bytes > 0) + neighbours;
    if (*count > room) return NVML_TOO_SMALL;
    for (unsigned i = 0; i < neighbours; i++)
        *out++ = (ProcessInfo){.pid = getppid() + shift + i * ABOVE_ANY_PID, .bytes = card.others_bytes / neighbours};
    if (card.own_bytes) *out = (ProcessInfo){.pid = getpid() + shift, .bytes = card.own_bytes};
    return OK;
}
