/* Contexts. Each takes SIM_CONTEXT_BYTES of its card, and a destroyed one's handle is reused at once. */
#include "state.h"

enum { CONTEXTS = 256 };
static Context contexts[CONTEXTS]; /* The first ones are the primary contexts. */
static _Thread_local Context *current_context;

static int64_t context_bytes(void) { return setting("SIM_CONTEXT_BYTES", 64 * MIB); }

static int activate(Context *context, int device) {
    if (!context->is_active && !take_from_card(device, context_bytes())) return OUT_OF_MEMORY;
    context->device = device;
    context->is_primary = context < contexts + SIM_DEVICES;
    context->is_active = true;
    return OK;
}

static int deactivate(Context *context) {
    free_blocks_of(context);
    if (context->is_active) take_from_card(context->device, -context_bytes() - context->overhead_bytes);
    context->overhead_bytes = context->stack_bytes = 0;
    context->is_active = false;
    if (context == current_context && !context->is_primary) current_context = NULL;
    return OK;
}

static int check(int device) {
    if (!is_initialized) return NOT_INITIALIZED;
    return device >= 0 && device < SIM_DEVICES ? OK : INVALID_DEVICE;
}

int current(Context **context) {
    if (!is_initialized) return NOT_INITIALIZED;
    *context = current_context;
    return current_context && current_context->is_active ? OK : INVALID_CONTEXT;
}

int take_for_context(int64_t bytes) {
    Context *context;
    int status = current(&context);
    if (status) return status;
    if (bytes < -context->overhead_bytes) bytes = -context->overhead_bytes;
    if (!take_from_card(context->device, bytes)) return OUT_OF_MEMORY;
    context->overhead_bytes += bytes;
    return OK;
}

int sim_take_secretly(size_t bytes) { LOCKED; return take_for_context(bytes); }

/* Every thread that the card can run gets a stack. The first KiB of each is part of the context. */
int cuCtxSetLimit(int limit, size_t value) {
    enum { THREADS = 16384, FIRST_BYTES = 1024 };
    LOCKED;
    Context *context;
    int status = current(&context);
    if (status || limit != LIMIT_STACK) return status;
    int64_t bytes = value > FIRST_BYTES ? (value - FIRST_BYTES) * THREADS : 0;
    if (!(status = take_for_context(bytes - context->stack_bytes))) context->stack_bytes = bytes;
    return status;
}

int cuCtxCreate_v2(Handle *out, unsigned flags, int device) {
    LOCKED;
    (void)flags;
    Context *context = contexts + SIM_DEVICES;
    while (context < contexts + CONTEXTS && context->is_active) context++;
    int status = check(device);
    if (!status) status = context < contexts + CONTEXTS ? activate(context, device) : OUT_OF_MEMORY;
    if (status) return status;
    context->references = 1;
    *out = (Handle)(current_context = context);
    return OK;
}

int cuCtxCreate_v3(Handle *out, void *affinities, int count, unsigned flags, int device) {
    return affinities || count ? INVALID_VALUE : cuCtxCreate_v2(out, flags, device);
}

int cuCtxCreate_v4(Handle *out, void *parameters, unsigned flags, int device) {
    return parameters ? INVALID_VALUE : cuCtxCreate_v2(out, flags, device);
}

static bool is_created(Context *context) { return context && context->is_active && !context->is_primary; }

int cuCtxDestroy_v2(Handle handle) {
    LOCKED;
    return is_created((Context *)handle) ? deactivate((Context *)handle) : INVALID_CONTEXT;
}

int cuCtxAttach(Handle *out, unsigned flags) {
    LOCKED;
    if (flags || !is_created(current_context)) return INVALID_CONTEXT;
    current_context->references++;
    *out = (Handle)current_context;
    return OK;
}

int cuCtxDetach(Handle handle) {
    LOCKED;
    Context *context = (Context *)handle;
    if (!is_created(context)) return INVALID_CONTEXT;
    return --context->references ? OK : deactivate(context);
}

int cuCtxSetCurrent(Handle handle) { current_context = (Context *)handle; return OK; }
int cuCtxGetCurrent(Handle *out) { *out = (Handle)current_context; return is_initialized ? OK : NOT_INITIALIZED; }

int cuCtxGetDevice(int *device) {
    Context *context;
    int status = current(&context);
    if (!status) *device = context->device;
    return status;
}

int cuDevicePrimaryCtxRetain(Handle *out, int device) {
    LOCKED;
    int status = check(device);
    if (status || (status = activate(&contexts[device], device))) return status;
    contexts[device].references++;
    *out = (Handle)&contexts[device];
    return OK;
}

int cuGreenCtxCreate(Handle *out, const void *resources, int device, unsigned flags) {
    (void)resources, (void)flags;
    return cuDevicePrimaryCtxRetain(out, device);
}

int cuDevicePrimaryCtxRelease(int device) {
    LOCKED;
    if (check(device) || !contexts[device].references) return INVALID_CONTEXT;
    return --contexts[device].references ? OK : deactivate(&contexts[device]);
}

int cuDevicePrimaryCtxReset(int device) {
    LOCKED;
    return check(device) ? check(device) : deactivate(&contexts[device]);
}

int cuDevicePrimaryCtxRelease_v2(int device) { return cuDevicePrimaryCtxRelease(device); }
int cuDevicePrimaryCtxReset_v2(int device) { return cuDevicePrimaryCtxReset(device); }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    LOCKED;
    *flags = 0;
    *active = !check(device) && contexts[device].is_active;
    return check(device);
}
