/* Drives a PJRT plug-in as jaxlib does. Each step's old state is kept, donated, deleted or destroyed.
   PJRT_LATE names the call that gives the last result's error. Its message is never asked for through the table. */
#include "sim.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef uintptr_t Word;
static const Word *table;

#define CALL(slot, fields) ((Word(*)(Word *))table[slot])(fields)

static void store(Word error, Word *out) { *out = error; }

int main(int count, char **arguments) {
    if (count != 3) return 2;
    const char *mode = arguments[2];
    table = ((const Word *(*)(void))dlsym(dlopen(arguments[1], RTLD_NOW), "GetPjrtApi"))();
    Word upload[15] = {sizeof upload, [3] = strcmp(mode, "too-big") ? MIB : 600 * MIB};
    if (CALL(15, upload) || CALL(27, upload)) return 2;
    Word state = upload[14];
    for (int step = 0; step < 200; step++) {
        Word next, *inputs = &state, *outputs = &next;
        Word run[10] = {sizeof run, 0, strcmp(mode, "donate") ? 1 : 2, 0, (Word)&inputs, 1, 1, (Word)&outputs};
        if (CALL(60, run)) return 1; /* RUNS */
        Word old[3] = {sizeof old, 0, state};
        if (!strcmp(mode, "delete")) CALL(72, old);
        if (!strcmp(mode, "destroy")) CALL(63, old);
        state = next;
    }
    Word error = 0, result[5] = {sizeof result, 0, state, (Word)store, (Word)&error};
    Word returned = CALL(atoi(getenv("PJRT_LATE") ?: "12"), result);
    return returned || error;
}
