/* Closes every descriptor but stdout, "before" or "after" its first CUDA call, and changes directory. The file "own"
   then takes the given number of descriptors, from 0 up. Nothing may be written to it, and none may be closed. */
#include "hazard.h"
#include <fcntl.h>

int main(int count, char **arguments) {
    CHECK(count != 3);
    int taken = atoi(arguments[2]);
    if (IS(arguments[1], "after")) use_device(0);
    for (int fd = 0; fd < 1024; fd++)
        if (fd != STDOUT_FILENO) close(fd);
    for (int fd = 0; fd < taken; fd++)
        if (fd != STDOUT_FILENO) CHECK(open("own", O_RDWR | O_CREAT, 0600) != fd);
    CHECK(chdir("/"));
    use_device(0);
    KEEP(MIB);
    for (int fd = 0; fd < taken; fd++) CHECK(fcntl(fd, F_GETFD));
    print_account();
}
