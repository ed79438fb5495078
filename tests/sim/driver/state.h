/* What the files of the simulated driver share. One lock guards all of it. */
#pragma once
#include "../sim.h"
#include <stdbool.h>

#pragma GCC visibility push(hidden)

#define PAGE_BYTES (2 * MIB)

typedef struct { int device, references; bool is_primary, is_active; int64_t overhead_bytes, stack_bytes; } Context;
typedef struct { int device; bool is_destroyed; int64_t used_bytes, reserved_bytes; } Pool;
typedef struct Graph Graph;
enum Family { LINEAR, PINNED, REGISTERED, ARRAY, IMPORTED };

int enter(void);
void leave(int *unused);
/* Holds the lock until the function returns. */
#define LOCKED __attribute__((cleanup(leave))) int locked_ = enter()

extern bool is_initialized;
uint64_t setting(const char *name, uint64_t otherwise);

/* The calling thread's context, or an error. */
int current(Context **context);

/* Takes room on a card, if there is any. Negative bytes give it back. */
bool take_from_card(int device, int64_t bytes);
/* Adds to the account, and takes device memory from the card. */
bool charge(int device, enum Memory memory, int64_t bytes);
/* Only adds to the account. */
void account(int device, enum Memory memory, int64_t bytes);
/* Takes room that the driver needs for the current context, until that ends. Negative bytes give it back. */
int take_for_context(int64_t bytes);
/* As `charge`, for a pool, which grows in large steps and does not shrink by itself. */
bool charge_pool(Pool *pool, int64_t bytes);
void trim_pool(Pool *pool, int64_t kept_bytes);
int64_t round_up(int64_t bytes, int64_t unit);

/* The graph that a stream is capturing, or NULL. */
Graph *capture_on(Handle stream);
int device_of_stream(Handle stream, int *device);
/* For calls that are forbidden during a capture: whether this one has just ruined any. */
bool ruins_capture(void);
Graph *new_graph(void);
/* Adds a node that allocates or, with 0 bytes, frees. */
void add_memory_node(Graph *graph, Address address, size_t bytes, int device);

Address new_address(size_t bytes);
int new_block(Address *out, size_t bytes, int device, enum Memory memory, enum Family family, Context *owner);
/* A block at the address in `out` or, if that is 0, anywhere. */
int new_pool_block(Address *out, size_t bytes, Pool *pool);
int allocate(Address *out, size_t bytes, enum Memory memory, enum Family family);
int release(Address address, enum Family family);
/* As `release`, for a caller that holds the lock. */
int release_locked(Address address, enum Family family);
void free_blocks_of(Context *owner);

#pragma GCC visibility pop
