/* Allocates on stacks of its own: one from makecontext, and one whose outermost frame returns to nowhere. */
#include "hazard.h"
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10, PAGE = 64 << 10 };
static ucontext_t scheduler, coroutine;

static char *new_stack(void) {
    char *pages = mmap(NULL, STACK_BYTES + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + PAGE, STACK_BYTES, PROT_READ | PROT_WRITE));
    return pages + PAGE;
}

static void yielding(void) {
    for (use_device(0);; swapcontext(&coroutine, &scheduler)) KEEP(MIB); /* YIELDS */
}

static void bare(void) {
    KEEP(2 * MIB); /* BARE */
    setcontext(&scheduler);
}

#ifdef __aarch64__
#define SWITCH "mov sp, %0; mov x30, %1; br %2"
#define CHANGED "x30"
#else
#define SWITCH "mov %0, %%rsp; push %1; jmp *%2"
#define CHANGED "memory"
#endif

/* As a hand-written switch does: `above` is whatever lies where a return address would. */
static void run_bare(void *above) {
    volatile int has_run = 0;
    getcontext(&scheduler);
    if (!has_run++) __asm__ volatile(SWITCH : : "r"(new_stack() + STACK_BYTES), "r"(above), "r"(bare) : CHANGED);
}

int main(void) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = new_stack(), .ss_size = STACK_BYTES};
    makecontext(&coroutine, yielding, 0);
    for (int round = 0; round < 3; round++) swapcontext(&scheduler, &coroutine);
    run_bare((void *)0xdead0000);
    /* A stale return address, whose frame would lie beyond the stack. */
    run_bare(__builtin_return_address(0));
    print_account();
}
