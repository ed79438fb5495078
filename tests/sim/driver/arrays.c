/* CUDA arrays of bytes or floats. An array's handle is the address of its block. */
#include "state.h"

static size_t side(size_t length, unsigned level) { return length >> level ? length >> level : 1; }

int cuMipmappedArrayCreate(Handle *out, const ArrayShape3d *shape, unsigned levels) {
    if (shape->format != FORMAT_BYTE && shape->format != FORMAT_FLOAT) return INVALID_VALUE;
    if (shape->flags & ARRAY_SPARSE) return allocate(out, 1, NO_MEMORY, ARRAY);
    size_t elements = 0;
    for (unsigned level = 0; level < levels; level++)
        elements += side(shape->width, level) * side(shape->height, level) * side(shape->depth, level);
    return allocate(out, elements * shape->channels * (shape->format == FORMAT_FLOAT ? 4 : 1), DEVICE_MEMORY, ARRAY);
}

int cuArray3DCreate_v2(Handle *out, const ArrayShape3d *shape) { return cuMipmappedArrayCreate(out, shape, 1); }

int cuArrayCreate_v2(Handle *out, const ArrayShape *shape) {
    return cuArray3DCreate_v2(out, &(ArrayShape3d){shape->width, shape->height, 0, shape->format, shape->channels, 0});
}

int cuArrayDestroy(Handle array) { return release(array, ARRAY); }
int cuMipmappedArrayDestroy(Handle array) { return release(array, ARRAY); }
