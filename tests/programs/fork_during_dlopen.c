/* Forks while another thread is in the middle of a dlopen, which waits for a pipe. The child makes a context,
   for which gpuleak would load NVML, and keeps 1 MiB. A third thread holds the lock on the list of libraries, as a dlopen
   does for a moment. */
#include "hazard.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

static void *load(void *path) { return dlopen(path, RTLD_NOW); }

static _Atomic int is_loading, is_locked, has_forked;

static int stay(struct dl_phdr_info *module, size_t bytes, void *unused) {
    (void)module, (void)bytes, (void)unused;
    for (is_locked = 1; !has_forked;) usleep(1000);
    return 1;
}

static void *lock_list(void *unused) {
    while (!is_loading) usleep(1000);
    dl_iterate_phdr(stay, NULL);
    return unused;
}

int main(int count, char **arguments) {
    /* The library that the argument names needs this one. */
    CHECK(count != 2 || mkfifo("pipe.so", 0600));
    use_device(0);
    CHURN(512);
    spawn(lock_list, 0);
    pthread_t thread = spawn(load, (size_t)arguments[1]);
    int pipe = open("pipe.so", O_WRONLY);
    for (is_loading = 1; !is_locked;) usleep(1000);
    pid_t child = fork();
    has_forked = 1;
    if (!child) alarm(20), CHECK(cuCtxCreate_v2(&(Handle){0}, 0, 0)), KEEP(MIB), _exit(0);
    CHECK(write(pipe, (char[1024]){0}, 1024) < 0 || pthread_join(thread, NULL));
    expect_success_of(child);
}
