/* Stands in for what Linux does and qemu-user does not. Every emulated process loads it. EMULATOR is the path of qemu,
   CPU its processor, and ROOT the folder with the Arm loader in it.

   - Without binfmt_misc an Arm program cannot be executed, so execve starts it in a new qemu.
   - qemu refuses a process that shares its parent's memory, which gpuleak's helper is. The helper is forked instead, and
     what it changes on its starter's stack is copied back when it is reaped. Its second thread runs on its first.
   - qemu takes a fault that a program sends itself for one of its own, so that is sent without its details.
   - qemu lacks process_vm_readv, leaves most of /proc/self/stat out, and does not look in ROOT for statx. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LOADER "/lib/ld-linux-aarch64.so.1"
enum { STACK_BYTES = 32 << 10, SMALLEST_PAGE = 4096 };

typedef struct {
    int (*work)(void *);
    void *argument;
    long pid;
    char *stack;
    size_t bytes;
    int has_ended;
    char before[STACK_BYTES], after[STACK_BYTES];
} Helper;

#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))
PER_THREAD Helper *started, *self;

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    long result = x0;
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}

#define KERNEL_(number, a, b, c, d, ...) kernel(SYS_##number, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)
#define KERNEL(...) KERNEL_(__VA_ARGS__, 0, 0, 0, 0)

static int is_arm_program(const char *path) {
    Elf64_Ehdr header = {0};
    long file = KERNEL(faccessat, AT_FDCWD, path, X_OK) ? -1 : KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    if (file < 0) return 0;
    KERNEL(read, file, &header, sizeof header);
    KERNEL(close, file);
    return !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_AARCH64;
}

static int execute(const char *path, char *const arguments[], char *const environment[]) {
    if (!strcmp(path, LOADER)) path = ROOT LOADER;
    if (!arguments[0] || !is_arm_program(path)) return KERNEL(execve, path, arguments, environment);
    size_t count = 0;
    while (arguments[count]) count++;
    const char *start[] = {EMULATOR, "-cpu", CPU, "-L", ROOT, "-0", arguments[0], path};
    const char *all[sizeof start / sizeof *start + count];
    memcpy(mempcpy(all, start, sizeof start), arguments + 1, count * sizeof *arguments);
    return KERNEL(execve, EMULATOR, all, environment);
}

/* How many bytes at `start` can be read. As in gpuleak's own probe, the error of a call that always fails tells. */
static size_t readable(const char *start, size_t most) {
    int saved = errno;
    size_t bytes = 0;
    for (size_t page = (size_t)start & -SMALLEST_PAGE; page && bytes < most; page += SMALLEST_PAGE) {
        if (KERNEL(rt_sigprocmask, -1, page, 0, 8) && errno != EINVAL) break;
        bytes = page + SMALLEST_PAGE - (size_t)start;
    }
    errno = saved;
    return bytes < most ? bytes : most;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count, const struct iovec *from,
                         unsigned long from_count, unsigned long flags) {
    if (pid != getpid() || to_count != 1 || from_count != 1 || flags) return errno = ENOSYS, -1;
    size_t bytes = readable(from->iov_base, from->iov_len < to->iov_len ? from->iov_len : to->iov_len);
    memcpy(to->iov_base, from->iov_base, bytes);
    return bytes ? (ssize_t)bytes : (errno = EFAULT, -1);
}

int open64(const char *path, int flags, ...) {
    va_list list;
    va_start(list, flags);
    int mode = va_arg(list, int);
    va_end(list);
    return openat(AT_FDCWD, strcmp(path, "/proc/self/stat") ? path : "/proc/self/./stat", flags, mode);
}

int statx(int folder, const char *path, int flags, unsigned mask, void *status) {
    /* Rust's library tries a null path, to see whether the call exists. */
    if (path && (!strncmp(path, "/lib64/", 7) || !strcmp(path, LOADER))) {
        char moved[sizeof ROOT + strlen(path)];
        strcpy(stpcpy(moved, ROOT), path);
        return kernel(SYS_statx, folder, (long)moved, flags, mask, (long)status, 0);
    }
    return kernel(SYS_statx, folder, (long)path, flags, mask, (long)status, 0);
}

static void end_helper(void) {
    memcpy(self->after, self->stack, self->bytes);
    self->has_ended = 1;
}

static int run_helper(void *helper) {
    self = helper;
    started = NULL;
    memcpy(self->before, self->stack, self->bytes);
    int status = self->work(self->argument);
    end_helper();
    return status;
}

static void take_changes(Helper *helper) {
    for (size_t at = 0; helper->has_ended && at < helper->bytes; at++)
        if (helper->after[at] != helper->before[at]) helper->stack[at] = helper->after[at];
    munmap(helper, sizeof *helper);
}

int __clone(int (*work)(void *), void *top, int flags, void *argument, void *parent_id, void *tls, void *child_id) {
    if (self && flags & CLONE_THREAD) return work(argument), getpid();
    if (flags != (CLONE_VM | CLONE_FILES)) return clone(work, top, flags, argument, parent_id, tls, child_id);
    Helper *helper = mmap(NULL, sizeof *helper, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (helper == MAP_FAILED) return -1;
    helper->work = work;
    helper->argument = argument;
    helper->stack = __builtin_frame_address(0);
    helper->bytes = readable(helper->stack, STACK_BYTES);
    started = helper;
    return helper->pid = clone(run_helper, top, SIGCHLD, helper);
}

long syscall(long number, ...) {
    long given[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) given[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_execve) return execute((char *)given[0], (char **)given[1], (char **)given[2]);
    if (number == SYS_rt_tgsigqueueinfo && ((siginfo_t *)given[3])->si_code > 0) number = SYS_tgkill;
    if (number == SYS_exit && self) end_helper();
    long result = kernel(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (number == SYS_wait4 && result && started && started->pid == (int)given[0]) {
        take_changes(started);
        started = NULL;
    }
    return result;
}

/* glibc's execvp, system and posix_spawn call its execve directly, so that function itself is made to jump here. */
__attribute__((constructor)) static void redirect_execve(void) {
    char *real = dlvsym(RTLD_NEXT, "execve", "GLIBC_2.17"), *page = (char *)((size_t)real & -(size_t)getpagesize());
    /* ldr x16, .+8; br x16 */
    struct { unsigned code[2]; void *target; } jump = {{0x58000050, 0xd61f0200}, execute};
    size_t bytes = real + sizeof jump - page;
    if (mprotect(page, bytes, PROT_READ | PROT_WRITE | PROT_EXEC)) __builtin_trap();
    memcpy(real, &jump, sizeof jump);
    __builtin___clear_cache(real, real + sizeof jump);
    mprotect(page, bytes, PROT_READ | PROT_EXEC);
}
