/* The variadic exec functions. Each puts its arguments in an array on the stack, since it may run in a vfork child or a
 * signal handler, and calls the function that takes such an array. src/libc_hooks/exec.rs hooks those. */
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

enum form { BY_PATH, BY_NAME, WITH_ENVIRONMENT };

static int exec_list(enum form form, const char *path, const char *first, va_list rest) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(counted, const char *)) count++;
    va_end(counted);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t index = 1; index <= count; index++) arguments[index] = va_arg(rest, char *);
    if (form == WITH_ENVIRONMENT) return execve(path, arguments, va_arg(rest, char **));
    return form == BY_NAME ? execvp(path, arguments) : execv(path, arguments);
}

#define DEFINE_EXEC(name, form) \
    __attribute__((visibility("hidden"))) int name(const char *path, const char *first, ...) { \
        va_list rest; \
        va_start(rest, first); \
        int result = exec_list(form, path, first, rest); \
        va_end(rest); \
        return result; \
    }

DEFINE_EXEC(gpuleak_execl, BY_PATH)
DEFINE_EXEC(gpuleak_execlp, BY_NAME)
DEFINE_EXEC(gpuleak_execle, WITH_ENVIRONMENT)
