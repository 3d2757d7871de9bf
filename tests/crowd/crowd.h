/* Thousands of connections of every manner on one loop, with timers and posts among them. Each turn
 * costs one tick of the virtual clock, and after each the loop's promises are checked by counts and
 * bytes. The seed fixes what each connection does, whatever the order in which it is served. */
#ifndef TESTS_CROWD_CROWD_H
#define TESTS_CROWD_CROWD_H

#include "conn/wire.h"

#define TURN GYRE_MS(1)

/* What loop.h says of a turn. */
enum {
    BATCH_EVENTS = 256,
    BATCH_BYTES = 320 * 1024,
    BATCH_OF_WORK = 1024,
    SHORT_MESSAGE = 4096,
    FEW_TURNS = 8, /* that anything may be late by */
};

/* The script, in turns. Floods last through all of it. */
enum {
    HEALTHY_PERIOD = 10,
    HEALTHY_TIMEOUT = 15, /* far less than it takes to serve everyone once */
    BROADCAST_PERIOD = 20,
    BROADCASTS = 2,
    STALL_TIMEOUT = 30,
    IDLE_TIMEOUT = 45,
    READ_TIMEOUT = 80,
    AVALANCHE_AT = 110,
    SCRIPT_LENGTH = 130,
};

enum manner {
    SILENT,      /* only hears the broadcasts, until its idle or read timeout */
    HEALTHY,     /* sends a short message at intervals, and is answered */
    FLOODING,    /* sends as fast as it can, and its input starts timers and posts */
    ECHOING,     /* the same, but gets it all back, and keeps up */
    DOWNLOADING, /* takes every kind of piece as fast as it comes */
    PAUSED,      /* uploads, and is paused for long after its first bytes */
    STALLED,     /* is written to without regard for congestion, and reads nothing */
    HOARDING,    /* sends a request that on_data declines to the end */
    RESETTING,   /* sends, and resets in the same breath */
    MANNERS,
};

/* What a connection saw, which may not depend on the backend. */
struct outcome {
    size_t consumed, left_over, delivered;
    int eofs, timeouts;
    gyre_close_reason reason;
    int error;
};

struct member {
    enum manner manner;
    enum transport transport;
    uint64_t random;
    size_t quota;  /* of bytes, for the whole run */
    int64_t cue;   /* the turn of its resume, its reset or its first message */
    bool is_other; /* SILENT: has the idle timeout. STALLED: gets tiny pieces */

    gyre_conn *conn; /* NULL after on_close */
    struct outcome outcome;
    size_t written, loans;
    bool is_ready, is_paused;
    size_t seen;            /* of its input, by on_data */
    size_t seen_in_turn;    /* new in the latest turn that served it */
    int64_t served[3];      /* the latest such turns, latest first */
    int64_t waiting_since;  /* the first turn that could have served it, or NOT_WAITING */
    int64_t progressed;     /* the last turn in which its output is known to have moved */
    size_t handed_over;     /* to the kernel, by then */
    uint64_t taken_by_then; /* from the kernel, when it was paused */

    struct peer peer;
    bool peer_is_done;
};

#define NOT_WAITING INT64_MAX

struct crowd {
    gyre_loop *loop;
    gyre_loop_options options;
    size_t share;
    int stream_file;
    struct member *members;
    size_t count, open;
    int64_t turn;              /* from 1; the clock shows as many ticks */
    size_t broadcast_receipts; /* in this turn */
};

/* ---- run.c ---- */

/* Plays one seed, and fails the current test on a violation. */
void run_crowd(struct outcome *outcomes, size_t count, uint64_t seed, gyre_loop_options options);

/* ---- server.c: gyre's side of each member ---- */

void server_adopt(struct crowd *crowd, struct member *member, int fd);
void server_begin(struct member *member);
void server_act(struct crowd *crowd, struct member *member);
void server_broadcast(struct crowd *crowd);

/* ---- peers.c ---- */

void peer_act(const struct crowd *crowd, struct member *member);

/* ---- chores.c: timers and posts, which check their own lateness and order ---- */

struct chores_report {
    size_t started, fired, posted, delivered;
    gyre_ns worst_lateness;
};

void chores_begin(gyre_loop *loop);
void chores_start_timers(size_t count, gyre_ns delay);
void chores_post(void);
struct chores_report chores_report(void);

/* ---- audit.c: the invariants ---- */

/* Before any member joins; once all are ready; after each turn; once all have gone. */
void audit_empty_loop(void);
void audit_begin(const struct crowd *crowd);
void audit_turn(const struct crowd *crowd);
void audit_end(const struct crowd *crowd);

/* In on_close, and for the peer once it has read to the end. */
void audit_ending(const struct crowd *crowd, const struct member *member);
void audit_delivery(const struct member *member);

/* ---- heap.c ---- */

/* What the allocator holds for the library and the test, by its own account. */
int64_t heap_in_use(void);

/* Fails with the figures unless `value` is at most `bound`. */
#define require_at_most(value, bound)                                                              \
    check_at_most((int64_t)(value), (int64_t)(bound), #value " <= " #bound, __FILE__, __LINE__)
void check_at_most(int64_t value, int64_t bound, const char *condition, const char *file, int line);

#endif
