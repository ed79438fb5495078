/* Loads, calls and unloads each library in turn, so they land at the same address. The nth allocates n MiB. */
#include "support.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        void *plugin = dlopen(arguments[index], RTLD_NOW);
        CHECK(!plugin);
        int (*allocate)(size_t) = dlsym(plugin, "plugin_allocate");
        CHECK(allocate(index * MIB)); /* CALLS */
        CHECK(dlclose(plugin));
    }
}
