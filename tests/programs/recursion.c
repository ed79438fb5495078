/* Churns at every level on the way down to a depth of 10,000, and keeps a block there. */
#include "hazard.h"

static NOINLINE void descend(int depth) {
    CHURN(512);
    if (depth < 10000) descend(depth + 1);
    else KEEP(MIB); /* DEEPEST */
    USE(&depth);
}

int main(void) {
    use_device(0);
    descend(1);
    print_account();
}
