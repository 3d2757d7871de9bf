/* The promises of loop.h and conn.h, as invariants. */
#include "crowd/crowd.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MOST_SPARE_MEMORY = 4 * 1024 * 1024,
    LITTLE_SHARE = 1024,
    /* Memory that is no buffer: a connection's delayed call or wait for room, and the loop's. */
    ALLOWANCE_EACH = 64,
    ALLOWANCE = 128 * 1024,
};

static struct {
    int64_t empty_heap;
    int64_t heap_each; /* of a connection that holds nothing */
    gyre_stats stats;  /* these two after the turn before */
    struct chores_report chores;
    size_t started_before; /* timers, in that turn */
    uint64_t peak_buffered;
} audit;

void check_at_most(int64_t value, int64_t bound, const char *condition, const char *file,
                   int line) {
    if (value > bound) {
        print_error("%" PRId64 " is above %" PRId64 "\n", value, bound);
        give_up(condition, file, line);
    }
}

static gyre_stats stats_of(const struct crowd *crowd) {
    gyre_stats stats;
    gyre_loop_stats(&stats, crowd->loop);
    return stats;
}

void audit_empty_loop(void) {
    audit.empty_heap = heap_in_use();
}

void audit_begin(const struct crowd *crowd) {
    audit.stats = stats_of(crowd);
    audit.chores = chores_report();
    audit.started_before = audit.chores.started;
    audit.peak_buffered = 0;
    audit.heap_each = (heap_in_use() - audit.empty_heap - (int64_t)audit.stats.buffer_memory) /
                      (int64_t)crowd->count;
}

/* ---- Each turn ---- */

/* Whether all that on_data is offered has just come from the socket. */
static bool is_never_held_up(const struct crowd *crowd, const struct member *member) {
    return member->manner != PAUSED && (member->manner != ECHOING || !crowd->options.max_buffered);
}

static void audit_work(const struct crowd *crowd, const gyre_stats *stats) {
    size_t served = 0;
    for (const struct member *it = crowd->members; it < crowd->members + crowd->count; it++) {
        if (it->served[0] == crowd->turn && is_never_held_up(crowd, it)) {
            served++;
            require_at_most(it->seen_in_turn, crowd->share + (codec ? MAX_FRAME : 0));
        }
    }
    require_at_most(served, BATCH_EVENTS);
    require_at_most(stats->bytes_received - audit.stats.bytes_received, BATCH_BYTES + crowd->share);
    require_at_most(crowd->broadcast_receipts, BATCH_OF_WORK);

    struct chores_report chores = chores_report();
    size_t started = chores.started - audit.chores.started;
    /* Each connection that the turn touched may have started its own timer, too. */
    require_at_most(chores.fired - audit.chores.fired,
                    BATCH_OF_WORK + started + audit.started_before + crowd->count);
    audit.started_before = started;
    audit.chores = chores;
}

/* A share that the backend had collected before a connection became ready goes first, and so may
 * the next one, which was in line by then. Nobody gets a third. */
static void audit_fairness(const struct crowd *crowd) {
    int64_t longest_waiting = NOT_WAITING;
    int64_t third_latest_share = 0;
    for (const struct member *it = crowd->members; it < crowd->members + crowd->count; it++) {
        /* With a codec, a share of a long frame does not reach on_data. */
        bool shows_each_share = it->manner == HEALTHY || (it->manner == FLOODING && !codec);
        if (it->conn && shows_each_share && it->waiting_since < longest_waiting) {
            longest_waiting = it->waiting_since;
        }
        if (is_never_held_up(crowd, it) && it->served[2] > third_latest_share) {
            third_latest_share = it->served[2];
        }
    }
    require_at_most(third_latest_share, longest_waiting - 1);
}

static int64_t heap_for_buffers(const struct crowd *crowd) {
    return heap_in_use() - audit.empty_heap - audit.heap_each * (int64_t)crowd->open;
}

static size_t allowance(const struct crowd *crowd) {
    return ALLOWANCE + ALLOWANCE_EACH * crowd->count;
}

static size_t pool_size(const gyre_loop_options *options) {
    return (size_t)options->receive_buffers * options->receive_buffer_size;
}

static void audit_memory(const struct crowd *crowd, const gyre_stats *stats) {
    size_t holders = 0;
    size_t waiters = 0;
    size_t kept = 0;
    for (const struct member *it = crowd->members; it < crowd->members + crowd->count; it++) {
        const void *bytes;
        size_t input = it->conn ? gyre_conn_peek(&bytes, it->conn) : 0;
        holders += it->conn && (input > 0 || gyre_conn_output_size(it->conn) > 0);
        waiters += it->conn && !is_never_held_up(crowd, it);
        kept += input;
    }
    int64_t heap = heap_for_buffers(crowd);
    uint64_t stated = stats->buffer_memory;
    require_at_most(kept, stats->bytes_buffered);
    require_at_most(heap, stated + stated / 8 + allowance(crowd));
    require_at_most(stated - stated / 4, heap + (int64_t)allowance(crowd));

    size_t limit = crowd->options.max_buffered;
    if (limit > 0) {
        size_t for_holders = 2 * limit + SHORT_MESSAGE * holders;
        size_t for_waiters = limit + pool_size(&crowd->options) + LITTLE_SHARE * waiters;
        require_at_most(heap, for_holders + lesser(for_waiters, 2 * crowd->share * waiters) +
                                  allowance(crowd));
    }
    if (stats->bytes_buffered > audit.peak_buffered) {
        audit.peak_buffered = stats->bytes_buffered;
    }
}

/* The last turn in which a connection that is going to time out may do so, or 0. */
static int64_t last_chance(const struct member *member) {
    if (member->manner == STALLED) { /* output in the kernel is looked at only on expiry */
        return member->progressed + 2 * (int64_t)(STALL_TIMEOUT + FEW_TURNS);
    }
    if (member->manner == SILENT) {
        return (member->is_other ? member->progressed + IDLE_TIMEOUT : READ_TIMEOUT) + FEW_TURNS;
    }
    return 0;
}

void audit_turn(const struct crowd *crowd) {
    gyre_stats stats = stats_of(crowd);
    require(stats.turns == audit.stats.turns + 1 && stats.connections == crowd->open);
    audit_work(crowd, &stats);
    audit_fairness(crowd);
    audit_memory(crowd, &stats);
    for (const struct member *it = crowd->members; it < crowd->members + crowd->count; it++) {
        if (it->conn && last_chance(it) == crowd->turn) {
            fail_msg("manner %d has not timed out by turn %" PRId64 "; it last moved in %" PRId64,
                     it->manner, crowd->turn, it->progressed);
        }
    }
    require_at_most(audit.chores.worst_lateness, stats.worst_lateness);
    require_at_most(stats.worst_lateness / TURN, FEW_TURNS);
    audit.stats = stats;
}

/* ---- Endings ---- */

static void expect_reason(const struct member *member, gyre_close_reason reason, int error) {
    if (member->outcome.reason != reason || member->outcome.error != error) {
        fail_msg("manner %d ended with %s (%d), not %s", member->manner,
                 gyre_close_reason_name(member->outcome.reason), member->outcome.error,
                 gyre_close_reason_name(reason));
    }
}

static bool may_give_way(const struct crowd *crowd, const struct member *member) {
    bool holds_much = member->manner == STALLED || member->manner == HOARDING ||
                      member->manner == ECHOING || member->manner == DOWNLOADING;
    return holds_much && crowd->options.max_buffered > 0;
}

void audit_ending(const struct crowd *crowd, const struct member *member) {
    const struct outcome *outcome = &member->outcome;
    if (outcome->reason == GYRE_CLOSE_BUFFER_LIMIT && may_give_way(crowd, member)) {
        return;
    }
    if (member->manner == SILENT && member->is_other) {
        expect_reason(member, GYRE_CLOSE_IDLE_TIMEOUT, -ETIMEDOUT);
        require_at_most(BROADCASTS * BROADCAST_PERIOD + IDLE_TIMEOUT, crowd->turn);
    } else if (member->manner == SILENT) {
        expect_reason(member, GYRE_CLOSE_READ_TIMEOUT, -ETIMEDOUT);
        require_at_most(READ_TIMEOUT, crowd->turn);
    } else if (member->manner == STALLED) {
        expect_reason(member, GYRE_CLOSE_WRITE_TIMEOUT, -ETIMEDOUT);
        require_at_most(member->cue + STALL_TIMEOUT, crowd->turn);
    } else if (member->manner == RESETTING && member->transport == TCP) {
        expect_reason(member, GYRE_CLOSE_ERROR, -ECONNRESET);
    } else if (member->manner == RESETTING && codec) { /* an EOF, but without last words */
        expect_reason(member, GYRE_CLOSE_TRUNCATED, -ENODATA);
    } else {
        expect_reason(member, GYRE_CLOSE_DONE, 0);
    }
    require(outcome->consumed + outcome->left_over == member->peer.sent);
    require(outcome->left_over == (member->manner == HOARDING ? member->quota : 0));
}

void audit_delivery(const struct member *member) {
    if (member->outcome.reason == GYRE_CLOSE_DONE || member->manner == SILENT) {
        require(member->peer.received == member->written && member->peer.error == 0);
        require(member->peer.saw_last_words == (codec != NULL));
    }
}

void audit_end(const struct crowd *crowd) {
    gyre_stats stats = stats_of(crowd);
    uint64_t closes[GYRE_STATS_CLOSE_REASONS] = {0};
    for (const struct member *it = crowd->members; it < crowd->members + crowd->count; it++) {
        closes[it->outcome.reason]++;
    }
    assert_memory_equal(closes, stats.closes, sizeof closes);
    require(stats.bytes_buffered == 0 && stats.timers_pending == 0);

    size_t limit = crowd->options.max_buffered;
    size_t spare = limit > 0 ? lesser(limit / 8, MOST_SPARE_MEMORY) : MOST_SPARE_MEMORY;
    require_at_most(heap_for_buffers(crowd), spare + allowance(crowd));

    /* Or the run has proved less than it seems to. */
    require(audit.peak_buffered >= limit && stats.worst_lateness > 0);
    print_message("%-8s %" PRId64 " turns, late by %" PRId64 " at worst, up to %" PRIu64
                  " KiB buffered, %" PRIu64 " gave way\n",
                  gyre_backend_name(crowd->options.backend), crowd->turn,
                  stats.worst_lateness / TURN, audit.peak_buffered / KIB,
                  closes[GYRE_CLOSE_BUFFER_LIMIT]);
}
