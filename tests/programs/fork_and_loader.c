/* Forks while other threads make gpuleak walk the loader's list. Each child needs that list's lock. */
#include "hazard.h"
#include <dlfcn.h>
#include <link.h>

static _Atomic int is_done;

static void *open_and_close(void *unused) {
    while (!is_done) CHECK(dlclose(dlopen(NULL, RTLD_NOW)));
    return unused;
}

static int stop(struct dl_phdr_info *module, size_t size, void *unused) { return module || size || unused; }

int main(void) {
    use_device(0);
    KEEP(MIB);
    pthread_t thread = spawn(open_and_close, 0);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (!child) alarm(20), _exit(!dl_iterate_phdr(stop, NULL));
        expect_success_of(child);
    }
    is_done = 1;
    CHECK(pthread_join(thread, NULL));
    print_account();
}
