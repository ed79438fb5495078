/* Loads a plug-in (-DPLUGIN) that links to gpuleak and allocates on several threads. With USE_EARLY, the constructor of
   another of its libraries (-DEARLY) goes through a hook before gpuleak's own constructor has run. */
#include "hazard.h"
#include <dlfcn.h>

#if defined EARLY
__attribute__((constructor)) static void use_early(void) {
    const char *wanted = getenv("USE_EARLY");
    if (wanted && *wanted) cuMemFree_v2(0);
}
#elif defined PLUGIN
static void *allocate(void *unused) {
    use_device(0);
    KEEP(MIB); /* KEPT */
    return unused;
}

void run_threads(void) {
    pthread_t threads[8];
    for (int index = 0; index < 8; index++) threads[index] = spawn(allocate, 0);
    for (int index = 0; index < 8; index++) CHECK(pthread_join(threads[index], NULL));
}
#else
int main(int count, char **arguments) {
    void *plugin = dlopen(arguments[count - 1], RTLD_NOW);
    if (!plugin) fprintf(stderr, "%s\n", dlerror());
    CHECK(!plugin);
    ((void (*)(void))dlsym(plugin, "run_threads"))();
}
#endif
