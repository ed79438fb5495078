/* What the files of the simulated driver share. One lock guards all of it. */
#pragma once
#include "../sim.h"
#include <stdbool.h>

#pragma GCC visibility push(hidden)

#define PAGE_BYTES (2 * MIB)

typedef struct { int device, references; bool is_primary, is_active; } Context;
enum Family { LINEAR, PINNED, REGISTERED };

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

Address new_address(size_t bytes);
int new_block(Address *out, size_t bytes, int device, enum Memory memory, enum Family family, Context *owner);
void free_blocks_of(Context *owner);

#pragma GCC visibility pop
