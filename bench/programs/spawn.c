/* For each line on stdin, prints the ns that /bin/true takes with the arguments as its environment. */
#include "clock.h"
#include "support.h"
#include <spawn.h>
#include <sys/wait.h>

enum { SPAWNS = 20 };

int main(int count, char **arguments) {
    CHECK(count < 1);
    for (char request[32]; fgets(request, sizeof request, stdin); fflush(stdout)) {
        double began = now_ns();
        for (int i = 0, child, status; i < SPAWNS; i++)
            CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, arguments + 1) ||
                  waitpid(child, &status, 0) < 0 || status);
        printf("%f\n", (now_ns() - began) / SPAWNS);
    }
}
