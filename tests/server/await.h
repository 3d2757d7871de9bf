/* Waiting for what other threads do. The limit only turns a hang into a failure. */
#ifndef TESTS_SERVER_AWAIT_H
#define TESTS_SERVER_AWAIT_H

#include "support/suite.h"

#define AWAIT(condition)                                                                           \
    for (gyre_ns limit_ = real_now() + GYRE_SEC(30); !(condition); real_sleep(GYRE_US(200))) {     \
        require(real_now() < limit_ && #condition);                                                \
    }

#endif
