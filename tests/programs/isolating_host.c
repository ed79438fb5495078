/* Usage: deep|namespace|plain LIBRARY FIRST_MIB [wait]. Allocates, then loads the library in that way and calls it. */
#define _GNU_SOURCE
#include "support.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *block;
    CHECK(count < 4 || (atoi(arguments[3]) && cudaMalloc(&block, atoi(arguments[3]) * MIB)));
    int flags = RTLD_NOW | (IS(arguments[1], "deep") ? RTLD_DEEPBIND : 0);
    void *plugin = IS(arguments[1], "namespace") ? dlmopen(LM_ID_NEWLM, arguments[2], flags) : dlopen(arguments[2], flags);
    if (!plugin) return puts(dlerror()), 1;
    int (*allocate)(size_t) = dlsym(plugin, "plugin_allocate");
    CHECK(allocate && allocate(MIB));
    if (count > 4) wait_for_test();
    CHECK(dlclose(plugin));
}
