/* Allocates beneath code that has no unwind information and leaves rubbish in the frame pointer, as a JIT compiler's does. */
#include "hazard.h"

#ifdef __aarch64__
/* stp x29, x30, [sp, -16]!; mov x29, x1; blr x0; ldp x29, x30, [sp], 16; ret */
static const unsigned CODE[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
/* push rbp; mov rbp, rsi; call rdi; pop rbp; ret */
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#endif

static void called_back(void) { KEEP(MIB); } /* CALLED BACK */

int main(void) {
    use_device(0);
    for (size_t round = 0; round < 20; round++) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        void (*generated)(void (*)(void), size_t) = memcpy(page + round * 16, CODE, sizeof CODE);
        __builtin___clear_cache(page, page + 4096);
        CHECK(mprotect(page, 4096, round % 2 ? PROT_EXEC : PROT_READ | PROT_EXEC));
        generated(called_back, round << 40);
        CHECK(munmap(page, 4096));
    }
    print_account();
}
