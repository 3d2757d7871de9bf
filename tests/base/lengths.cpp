/* GYRE_US, GYRE_MS and GYRE_SEC in C++, where overflow in a constant does not compile. */
extern "C" { /* as some programs include every C header */
#include <gyre/base.h>
}

#include <atomic>
#include <limits>

static_assert(GYRE_SEC(2) == 2000000000 && GYRE_MS(-0.25F) == -250000);
static_assert(GYRE_US(9223372036854775) == 9223372036854775000);
static_assert(GYRE_US(9223372036854776) == GYRE_NEVER && GYRE_MS(UINT64_MAX) == GYRE_NEVER);
static_assert(GYRE_SEC(1e10) == GYRE_NEVER && GYRE_SEC(INT64_MIN) == -GYRE_NEVER);
static_assert(GYRE_SEC(std::numeric_limits<double>::max() / 1e10) == GYRE_NEVER);

int main() {
    std::atomic<int> count{1};
    volatile double endless = std::numeric_limits<double>::infinity();
    bool once = GYRE_MS(count++) == 1000000 && GYRE_MS(count) == 2000000;
    return once && GYRE_SEC(endless) == GYRE_NEVER ? 0 : 1;
}
