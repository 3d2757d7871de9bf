/* The soak: a gyre server in a child process, and plain sockets as its clients in the parent.
 *
 * No check assumes that either process gets the processor promptly. Each is about an order of
 * events, or about something happening too early. */
#ifndef TESTS_SOAK_SOAK_H
#define TESTS_SOAK_SOAK_H

#include "support/suite.h"

#include <stdatomic.h>

enum {
    CLIENTS = 10000,
    TIMERS = 1000000,
    LISTENERS = 8, /* a client's port is tied up for a minute, but only towards one listener */
    SURGE_LISTENER = LISTENERS, /* one more */
    MAX_BUFFERED = 64 * 1024 * 1024,
    SMALL_SOCKET_BUFFER = 16 * 1024,
};

#define SHORT_TIMEOUT GYRE_SEC(3)
#define PATIENCE GYRE_SEC(120) /* only turns a hang into a failure */

enum manner {
    IDLER,       /* sends now and then, and closes once it has the whole reply */
    TALKER,      /* the same but often, under a read timeout that the server's stops outlast */
    HALF_CLOSER, /* sends everything and EOF while the server is not reading, then reads */
    SLOW_READER, /* takes a large reply in sips */
    RESETTER,    /* resets the connection after its last piece */
    STALLER,     /* falls silent, until the idle timeout */
    NON_READER,  /* asks for a large reply and reads none of it, until the write timeout */
    MANNERS,
};

/* A client sends this, and then `length` bytes of the stream `key`. For each of those the server
 * sends `gain` bytes of the stream `~key`. */
struct plan {
    uint64_t key;
    uint32_t length;
    uint16_t gain;
    uint16_t manner;
};

/* Streams are pseudo-random, so that a byte in the wrong place or connection shows. */
void stream_fill(void *bytes, size_t len, uint64_t key, size_t offset);
bool stream_matches(const void *bytes, size_t len, uint64_t key, size_t offset);

/* The clients begin a surge and let it ebb; the server makes the other two moves. */
enum surge {
    SURGE_NONE,
    SURGE_RISING,
    SURGE_AT_LIMIT,
    SURGE_EBBING,
};

/* Memory that both processes see. */
struct board {
    gyre_address addresses[LISTENERS + 1];
    _Atomic enum surge surge;
    atomic_bool ready;        /* the addresses are set */
    atomic_bool clients_gone; /* the server should check itself and exit */
    atomic_uint_fast64_t connections, bytes, timers_fired;
    atomic_size_t resident_bytes;
};

/* A line that starts with the backend's name. The second ends this process. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void fail_soak(const char *format, ...);
#define check(condition, ...) ((condition) ? (void)0 : fail_soak(__VA_ARGS__))

/* Returns the negative errno for -1. */
long or_errno(long result);

/* ---- server.c ---- */

void run_server(struct board *board, uint64_t seed);

/* ---- timers.c ---- */

/* Keeps TIMERS timers pending; makes each fire one last time, soon; checks that each has. */
void timers_begin(gyre_loop *loop, uint64_t seed);
void timers_wind_down(gyre_loop *loop);
void timers_end(void);
uint64_t timers_fired(void);

/* How late the latest of them was. */
gyre_ns timers_lateness(void);

/* ---- surge.c ---- */

/* For the server: its listener's options, and the checks that it makes at intervals. */
gyre_conn_options surge_options(void);
void surge_review(struct board *board, const gyre_stats *stats, size_t heap_growth,
                  gyre_ns lateness);

/* For the clients. Returns whether a surge is going on, or is still owed. */
bool surge_step(struct board *board, gyre_ns elapsed, bool winding_down);

/* ---- clients.c ---- */

void clients_begin(const struct board *board, uint64_t seed);

/* Lets each client that is due take a step, and returns how many are left. Until `winding_down`,
 * new ones replace those that have finished. */
size_t clients_step(bool winding_down);

void clients_report(void);

#endif
