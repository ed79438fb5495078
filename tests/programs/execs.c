/* Keeps 1 MiB and replaces itself, by the function that its argument names. The next program keeps 2 MiB.
   "fails": the exec fails, and then it is killed. "vfork": only a child execs, and then it is killed. */
#include "hazard.h"
#include <fcntl.h>

#define NEXT "next", "2", "3", "4", "5", "6", "7", (char *)NULL

int main(int count, char **arguments) {
    char *self = arguments[0], *how = arguments[1], *next[] = {self, NEXT};
    use_device(0);
    KEEP(IS(how, "next") ? 2 * MIB : MIB);
    if (IS(how, "next")) {
        for (int index = 2; index < 8; index++) CHECK(count != 8 || atoi(arguments[index]) != index);
        print_account();
        return 0;
    }
    if (IS(how, "execl")) execl(self, self, NEXT);
    if (IS(how, "execlp")) execlp(self, self, NEXT);
    if (IS(how, "execle")) execle(self, self, NEXT, environ);
    if (IS(how, "execv")) execv(self, next);
    if (IS(how, "execvp")) execvp(self, next);
    if (IS(how, "execve")) execve(self, next, environ);
    if (IS(how, "execvpe")) execvpe(self, next, environ);
    if (IS(how, "fexecve")) fexecve(open(self, O_RDONLY), next, environ);
    if (IS(how, "fails")) CHECK(execl("./missing", self, NEXT) != -1 || errno != ENOENT);
    if (IS(how, "vfork") && !vfork()) execlp("true", "true", (char *)NULL), _exit(1);
    raise(SIGKILL);
}
