/* The simulated libnvidia-ml. The neighbour that holds SIM_OTHERS_BYTES has the id of this process's parent.
   SIM_NEIGHBOURS splits it among that many.
   With SIM_CONTAINER=1 the ids are another namespace's, and with SIM_NVML_FAILS=1 it does not start.
   With SIM_HOLDINGS=FOLDER the cards hold what the files there say instead. Each is named DEVICE-PID-BYTES and counts
   while it is locked: like real memory, until the last descriptor that a fork copied is closed. SIM_LISTS_NONE=1 then
   hides who holds it.
   SIM_NEIGHBOUR_LIST=Graphics or MPSCompute puts the neighbours in that list. SIM_MIG=1 refuses questions about a whole
   card, as in a container. Like drivers 535.43 to 535.86, the _v3 list has longer entries than its header says.
   With SIM_INTEGRATED=1 it has no figures for a card, but still lists processes.
   SIM_NVML_SLOW_MS delays the graphics list, as on a busy card, so the figures read before it are old by then. */
#include "sim.h"
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { NVML_NOT_SUPPORTED = 3, NVML_NO_PERMISSION = 4, NVML_NOT_FOUND = 6, NVML_TOO_SMALL = 7, NVML_NO_DRIVER = 9, ABOVE_ANY_PID = 1 << 22, MAX_HOLDINGS = 64 };
typedef struct { unsigned version; uint64_t total, reserved, free, used; } MemoryInfo;
typedef struct { unsigned pid; uint64_t bytes; } ProcessInfo;

/* NVML numbers the cards in its own way. */
static const int CUDA_DEVICES[SIM_DEVICES] = {1, 0};

int nvmlInit_v2(void) { return getenv("SIM_NVML_FAILS") ? NVML_NO_DRIVER : OK; }
int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) { *count = SIM_DEVICES; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **device) { *device = &CUDA_DEVICES[index]; return OK; }
int nvmlDeviceGetMinorNumber(const int *device, unsigned *minor) { *minor = *device; return OK; }
int nvmlDeviceGetName(const int *device, char *name, unsigned length) { snprintf(name, length, "Simulated GPU %d", *device); return OK; }

int nvmlDeviceGetUUID(const int *device, char *uuid, unsigned length) {
    unsigned pair = (0xa0u + *device) * 0x101;
    snprintf(uuid, length, "GPU-%x%x-%x-%x-%x-%x%x%x", pair, pair, pair, pair, pair, pair, pair, pair);
    return OK;
}

static unsigned read_holdings(int device, ProcessInfo out[MAX_HOLDINGS]) {
    unsigned count = 0;
    DIR *folder = opendir(getenv("SIM_HOLDINGS"));
    for (struct dirent *entry; count < MAX_HOLDINGS && (entry = readdir(folder));) {
        ProcessInfo holding = {0};
        int its_device;
        if (sscanf(entry->d_name, "%d-%u-%lu", &its_device, &holding.pid, &holding.bytes) != 3 || its_device != device) continue;
        int file = openat(dirfd(folder), entry->d_name, O_RDONLY);
        if (flock(file, LOCK_SH | LOCK_NB)) out[count++] = holding;
        close(file);
    }
    closedir(folder);
    return count;
}

static SimCard card_of_holdings(int device) {
    ProcessInfo holdings[MAX_HOLDINGS];
    SimCard card = {.total_bytes = 8192 * MIB};
    for (unsigned i = read_holdings(device, holdings); i--;) card.others_bytes += holdings[i].bytes;
    return card;
}

static int list_holdings(int device, unsigned shift, unsigned *count, ProcessInfo *out) {
    ProcessInfo holdings[MAX_HOLDINGS];
    unsigned room = *count;
    *count = getenv("SIM_LISTS_NONE") ? 0 : read_holdings(device, holdings);
    if (*count > room) return NVML_TOO_SMALL;
    for (unsigned i = 0; i < *count; i++) out[i] = (ProcessInfo){.pid = holdings[i].pid + shift, .bytes = holdings[i].bytes};
    return OK;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const int **device) {
    unsigned first_byte;
    if (getenv("SIM_MIG") && !strncmp(uuid, "GPU-", 4)) return NVML_NO_PERMISSION;
    if (sscanf(uuid, getenv("SIM_MIG") ? "MIG-%2x" : "GPU-%2x", &first_byte) != 1) return NVML_NOT_FOUND;
    for (*device = CUDA_DEVICES; *device < CUDA_DEVICES + SIM_DEVICES; ++*device)
        if (first_byte == 0xa0u + **device) return OK;
    return NVML_NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo_v2(const int *device, MemoryInfo *out) {
    if (getenv("SIM_INTEGRATED")) return NVML_NOT_SUPPORTED;
    SimCard card = getenv("SIM_HOLDINGS") ? card_of_holdings(*device) : sim_card(*device);
    uint64_t used = card.own_bytes + card.others_bytes + card.drivers_bytes, reserved = 100 * MIB;
    *out = (MemoryInfo){out->version, card.total_bytes + reserved, reserved, card.total_bytes - used, used};
    return OK;
}

static int list(const char *name, int device, unsigned *count, ProcessInfo *out) {
    SimCard card = sim_card(device);
    unsigned room = *count, shift = getenv("SIM_CONTAINER") ? ABOVE_ANY_PID : 0;
    int has_self = card.own_bytes && !strcmp(name, "Compute");
    int has_others = card.others_bytes && !strcmp(name, getenv("SIM_NEIGHBOUR_LIST") ? getenv("SIM_NEIGHBOUR_LIST") : "Compute");
    if (getenv("SIM_HOLDINGS")) return list_holdings(device, shift, count, out);
    unsigned neighbours = !has_others ? 0 : getenv("SIM_NEIGHBOURS") ? atoi(getenv("SIM_NEIGHBOURS")) : 1;
    *count = has_self + neighbours;
    if (*count > room) return NVML_TOO_SMALL;
    for (unsigned i = 0; i < neighbours; i++)
        *out++ = (ProcessInfo){.pid = getppid() + shift + i * ABOVE_ANY_PID, .bytes = card.others_bytes / neighbours};
    if (has_self) *out = (ProcessInfo){.pid = getpid() + shift, .bytes = card.own_bytes};
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses(const int *device, unsigned *count, ProcessInfo *out) { return list("Compute", *device, count, out); }
int nvmlDeviceGetGraphicsRunningProcesses(const int *device, unsigned *count, ProcessInfo *out) {
    if (getenv("SIM_NVML_SLOW_MS")) usleep(1000 * atoi(getenv("SIM_NVML_SLOW_MS")));
    return list("Graphics", *device, count, out);
}
int nvmlDeviceGetMPSComputeRunningProcesses(const int *device, unsigned *count, ProcessInfo *out) { return list("MPSCompute", *device, count, out); }

int nvmlDeviceGetComputeRunningProcesses_v3(const int *device, unsigned *count, void *out) {
    struct { ProcessInfo info; unsigned instances[2]; uint64_t protected_bytes; } *entries = out;
    ProcessInfo *listed = calloc(*count + 1, sizeof *listed);
    int status = list("Compute", *device, count, listed);
    for (unsigned i = 0; !status && i < *count; i++) entries[i].info = listed[i], entries[i].protected_bytes = 0;
    free(listed);
    return status;
}
