/* Preloaded ahead of gpuleak, this cuts a PyTorch step into windows, and hides the tensors of every other one from it.
 * Neighbouring windows are under a millisecond apart, so a machine's changing speed affects both alike. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#include "clock.h"

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
enum { EVENTS_IN_A_WINDOW = 40 };

typedef void Usage(void *address, int64_t bytes, uint64_t allocated, uint64_t reserved, uint16_t device);

/* The main thread waits while the backward pass runs, so there is one caller at a time. */
static Usage *gpuleak;
static bool is_in_step, is_in_gpuleak;
static unsigned events, recorded_parity;
static double began_ns, spent_ns[2];

__attribute__((constructor)) static void find_gpuleak(void) { *(void **)&gpuleak = dlsym(RTLD_NEXT, USAGE); }

static unsigned parity(void) { return events / EVENTS_IN_A_WINDOW % 2; }

static void stamp(void) {
    double now = now_ns();
    spent_ns[parity()] += now - began_ns;
    began_ns = now;
}

void begin_step(unsigned parity_to_record) {
    is_in_step = true;
    events = 0;
    recorded_parity = parity_to_record;
    spent_ns[0] = spent_ns[1] = 0;
    began_ns = now_ns();
}

/* Returns the time in the even windows against that in the odd ones. */
double end_step(void) {
    stamp();
    is_in_step = false;
    return spent_ns[0] / spent_ns[1];
}

Usage usage __asm__(USAGE);

void usage(void *address, int64_t bytes, uint64_t allocated, uint64_t reserved, uint16_t device) {
    /* gpuleak forwards the call to here. PyTorch's own function only serves its profiler, and can be left out. */
    if (is_in_gpuleak) return;
    if (gpuleak && (!is_in_step || parity() == recorded_parity)) {
        is_in_gpuleak = true;
        gpuleak(address, bytes, allocated, reserved, device);
        is_in_gpuleak = false;
    }
    if (events % EVENTS_IN_A_WINDOW == EVENTS_IN_A_WINDOW - 1) stamp();
    events++;
}
