/* Runs its arguments as an old container runtime would, whose seccomp profile does not know close_range. */
#include "refuse.h"
#include <errno.h>
#include <unistd.h>

enum { CLOSE_RANGE = 436 };

int main(int count, char **arguments) {
    return count < 2 || refuse(CLOSE_RANGE, SECCOMP_RET_ERRNO | EPERM) || execv(arguments[1], arguments + 1);
}
