/* Workloads that between them use every module, and that carry on past any failed call. */
#ifndef TESTS_FAULTS_WORKLOAD_H
#define TESTS_FAULTS_WORKLOAD_H

#include "support/suite.h"

#include <errno.h>

struct ledger {
    int owed;     /* callbacks promised by calls that succeeded, less those that came */
    int failures; /* calls that failed, and connections that did not end as planned */
};

extern struct ledger ledger;

/* Whether the call succeeded. If not, its error has to be one that scarcity explains. */
static inline bool succeeds(int result) {
    require(result == 0 || result == -ENOMEM || result == -EMFILE || result == -EAGAIN);
    ledger.failures += result != 0;
    return result == 0;
}

/* The same, for a call that promises `callbacks` if it succeeds. */
static inline bool promises(int callbacks, int result) {
    ledger.owed += result == 0 ? callbacks : 0;
    return succeeds(result);
}

void use_loop_services(void);
void use_tasks_and_cache(void);
void use_bare_wheels(void);
void use_connections(void);
void use_datagrams(void);
void use_bindings(void);
void use_a_group(void);
void use_a_drain(void);
void use_hand_overs(void);
void use_a_broadcast(void);
void use_a_restart(void);
void use_streams(void);
void use_moves(void);
void use_children(void);
void use_files(void);

#endif
