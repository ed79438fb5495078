/* cuMemCreate memory: freed when its last handle and last mapping are gone. A handle's value is reused as soon as it is
   released, even while a mapping survives. */
#include "state.h"
#include <stdlib.h>

typedef struct { size_t bytes; int device, handles, mappings; Handle handle; } Allocation;
typedef struct Mapping { Address address; size_t bytes; Allocation *allocation; struct Mapping *next; } Mapping;

enum { HANDLES = 1 << 16 };
static Allocation *by_handle[HANDLES];
static Mapping *mappings;

static enum Memory memory_on(int device) { return device < 0 ? PINNED_MEMORY : DEVICE_MEMORY; }
static Allocation *allocation_of(Handle handle) { return handle < HANDLES ? by_handle[handle] : NULL; }

static Handle add_handle(Allocation *allocation) {
    if (!allocation->handles++) {
        for (allocation->handle = 1; by_handle[allocation->handle];) allocation->handle++;
        by_handle[allocation->handle] = allocation;
    }
    return allocation->handle;
}

static void free_if_unused(Allocation *allocation) {
    if (allocation->handles || allocation->mappings) return;
    charge(allocation->device, memory_on(allocation->device), -(int64_t)allocation->bytes);
    free(allocation);
}

static Mapping *mapping_in(Address address, size_t bytes) {
    Mapping *mapping = mappings;
    while (mapping && (mapping->address >= address + bytes || mapping->address + mapping->bytes <= address)) mapping = mapping->next;
    return mapping;
}

int cuMemCreate(Handle *out, size_t bytes, const Properties *properties, uint64_t flags) {
    LOCKED;
    int device = properties->location == ON_DEVICE ? properties->id : -1;
    if (flags || !bytes || bytes % PAGE_BYTES) return INVALID_VALUE;
    if (!charge(device, memory_on(device), bytes)) return OUT_OF_MEMORY;
    Allocation *allocation = malloc(sizeof *allocation);
    *allocation = (Allocation){.bytes = bytes, .device = device};
    *out = add_handle(allocation);
    return OK;
}

int cuMemRelease(Handle handle) {
    LOCKED;
    Allocation *allocation = allocation_of(handle);
    if (!allocation) return INVALID_VALUE;
    if (!--allocation->handles) by_handle[handle] = NULL;
    free_if_unused(allocation);
    return OK;
}

int cuMemAddressReserve(Address *out, size_t bytes, size_t alignment, Address hint, uint64_t flags) {
    LOCKED;
    (void)alignment, (void)hint, (void)flags;
    return (*out = new_address(bytes)) ? OK : OUT_OF_MEMORY;
}

int cuMemAddressFree(Address address, size_t bytes) {
    LOCKED;
    return mapping_in(address, bytes) ? INVALID_VALUE : OK;
}

int cuMemMap(Address address, size_t bytes, size_t offset, Handle handle, uint64_t flags) {
    LOCKED;
    Allocation *allocation = allocation_of(handle);
    if (!allocation || offset || flags || bytes != allocation->bytes || mapping_in(address, bytes)) return INVALID_VALUE;
    Mapping *mapping = malloc(sizeof *mapping);
    *mapping = (Mapping){address, bytes, allocation, mappings};
    mappings = mapping;
    allocation->mappings++;
    return OK;
}

int cuMemUnmap(Address address, size_t bytes) {
    LOCKED;
    Mapping *first = mapping_in(address, 1), *last = mapping_in(address + bytes - 1, 1);
    if (!first || !last || first->address != address || last->address + last->bytes != address + bytes) return INVALID_VALUE;
    for (Mapping **link = &mappings, *mapping; (mapping = *link);) {
        if (mapping->address - address >= bytes) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        mapping->allocation->mappings--;
        free_if_unused(mapping->allocation);
        free(mapping);
    }
    return OK;
}

int cuMemRetainAllocationHandle(Handle *out, Address address) {
    LOCKED;
    Mapping *mapping = mapping_in(address, 1);
    if (mapping) *out = add_handle(mapping->allocation);
    return mapping ? OK : INVALID_VALUE;
}
