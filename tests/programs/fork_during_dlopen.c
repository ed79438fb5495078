/* Forks while another thread is in the middle of a dlopen, which waits for a pipe. The child makes a context,
   for which gpuleak would load NVML, and keeps 1 MiB. */
#include "hazard.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

static void *load(void *path) { return dlopen(path, RTLD_NOW); }

int main(int count, char **arguments) {
    /* The library that the argument names needs this one. */
    CHECK(count != 2 || mkfifo("pipe.so", 0600));
    use_device(0);
    CHURN(512);
    pthread_t thread = spawn(load, (size_t)arguments[1]);
    int pipe = open("pipe.so", O_WRONLY);
    pid_t child = fork();
    if (!child) alarm(20), CHECK(cuCtxCreate_v2(&(Handle){0}, 0, 0)), KEEP(MIB), _exit(0);
    CHECK(write(pipe, (char[1024]){0}, 1024) < 0 || pthread_join(thread, NULL));
    expect_success_of(child);
}
