/* What a seed stands for: some chains, the loops that they run on, and a script of events. A plan
 * is plain data, and is drawn before anything runs, so it never depends on the kernel's timing. */
#ifndef TESTS_PIPELINE_PLAN_H
#define TESTS_PIPELINE_PLAN_H

#include "support/suite.h"

enum {
    MAX_LOOPS = 2,
    MAX_CHAINS = 3,
    MAX_NODES = 6,
    MAX_EVENTS = 64,
    BANDWIDTH = 2 * 1000 * 1000, /* bytes a second */
};

enum node_kind {
    PEER,    /* an end with a bare socket, which gyre has no part in */
    PROGRAM, /* an end with a connection */
    RELAY,   /* gyre_conn_relay */
    PUMP,    /* a hand-written relay, which pauses and holds */
    CHILD,   /* cat, between two pipes */
    ON_DISK, /* an end that is a file */
};

enum medium {
    TCP,
    UNIX,
    PIPE, /* or a file */
};

/* How the options of a node's connections differ from the defaults. */
enum tuning {
    DEFAULTS,
    PATIENT, /* its sockets have no timeouts */
    SMALL_QUEUE,
    LOW_UNSENT,
    OWN_BANDWIDTH,
    SHARED_BANDWIDTH, /* one bucket for the whole scene */
    /* These may end a connection once `timeout` has passed. */
    IDLE_TIMEOUT,
    READ_TIMEOUT,
    WRITE_TIMEOUT,
    DEADLINE,
    MIN_RATES,
};

struct node_plan {
    enum node_kind kind;
    size_t loop;
    enum tuning tuning;
    gyre_ns timeout;
    bool dials_early; /* a hop: from on_open, and not on_ready */
    bool holds;       /* a program: until it has written everything */
    bool appends;     /* a file that is the sink */
    bool floods;      /* a program: writes until it is refused, and not until it is congested */
};

struct link_plan {
    enum medium medium;
    bool proxy, tls;
    bool narrow; /* small send buffers, so that a stall is felt soon */
};

/* Node 0 is the source and the last is the sink. Link i is dialled by node i, to node i + 1. */
struct chain_plan {
    size_t node_count;
    struct node_plan nodes[MAX_NODES];
    struct link_plan links[MAX_NODES - 1];
    bool is_one_way;    /* the sink writes nothing, and finishes when the source has */
    bool is_write_only; /* also, the source reads nothing after its handshake, and then closes */
};

enum event_kind {
    WRITE,  /* an end, `amount` bytes */
    FINISH, /* an end, after what it has been told to write */
    STALL,  /* a peer or a child stops, and any other node pauses */
    GO_ON,
    CUT,         /* a peer resets, a child is killed, and any other node aborts */
    DRAIN,       /* a node's listener, with the timeout `amount` */
    DRAIN_IDLE,  /* the same, with gyre_conn_close_when_idle */
    FREE_LOOP,   /* a node's */
    MOVE,        /* a node's connection, `amount` times */
    WAIT,        /* for `amount` */
    STALL_LOOPS, /* the same, but no loop takes a turn */
};

enum {
    UNTIL_QUIET = -1
};

struct event {
    enum event_kind kind;
    size_t chain, node;
    int64_t amount;
    int turns; /* how many follow, or UNTIL_QUIET */
};

struct plan {
    uint64_t seed;
    size_t loop_count, chain_count, event_count;
    size_t max_buffered;
    bool has_own_clock; /* see loops.c, for both */
    bool has_threads;
    struct chain_plan chains[MAX_CHAINS];
    struct event events[MAX_EVENTS];
};

void draw_plan(struct plan *plan, uint64_t seed);

static inline bool is_impatient(const struct node_plan *node) {
    return node->tuning >= IDLE_TIMEOUT;
}

static inline bool uses_gyre(const struct node_plan *node) {
    return node->kind != PEER && node->kind != CHILD && node->kind != ON_DISK;
}

#endif
