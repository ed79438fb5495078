/* What the programs that put gpuleak under fire share. Each prints the simulated driver's account before it ends. */
#pragma once
#define _GNU_SOURCE
#include "support.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Keeps a variable in memory, and the call before it from becoming a jump. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define KEEP(bytes) CHECK(cuMemAlloc_v2(&(Address){0}, bytes))
#define CHURN(bytes) do { Address block; CHECK(cuMemAlloc_v2(&block, bytes) || cuMemFree_v2(block)); } while (0)

static inline void print_account(void) { dprintf(STDOUT_FILENO, "%lu\n", sim_live_bytes(0, DEVICE_MEMORY)); }
static inline void dump_no_core(void) { CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0})); }

static inline pthread_t spawn(void *(*work)(void *), size_t argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, (void *)argument));
    return thread;
}

static inline void expect_success_of(pid_t child) {
    int status;
    CHECK(child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child);
    if (status) fprintf(stderr, "a child ended with wait status %d\n", status);
    CHECK(status);
}
