/* Memory from elsewhere, none of which is this process's. An IPC handle holds a small number, then the block's size. */
#include "state.h"

enum { HANDLES = 16 };
static struct { Address address; int opens; } opened[HANDLES];

int cuIpcOpenMemHandle_v2(Address *out, IpcHandle handle, unsigned flags) {
    LOCKED;
    Context *context;
    uint64_t number = handle.words[0];
    int status = number < HANDLES && flags ? current(&context) : INVALID_VALUE;
    if (!status && !opened[number].opens)
        status = new_block(&opened[number].address, handle.words[1], context->device, NO_MEMORY, IMPORTED, context);
    if (status) return status;
    opened[number].opens++;
    *out = opened[number].address;
    return OK;
}

int cuIpcCloseMemHandle(Address address) {
    LOCKED;
    for (int number = 0; number < HANDLES; number++)
        if (opened[number].opens && opened[number].address == address)
            return --opened[number].opens ? OK : release_locked(address, IMPORTED);
    return INVALID_VALUE;
}

int cuImportExternalMemory(Handle *out, const void *description) { (void)description; *out = 1; return OK; }
int cuMulticastCreate(Handle *out, const void *properties) { (void)properties; *out = 1; return OK; }
