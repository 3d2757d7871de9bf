/* The states of a connection, and the moves between them. Each table gives, for every state, the
 * set of states that may follow it. */
#ifndef GYRE_IO_CONN_STATE_STATES_H
#define GYRE_IO_CONN_STATE_STATES_H

#include <assert.h>
#include <stdint.h>

#define GYRE__TO(state) (1U << (state))

enum gyre__life {
    GYRE__LIFE_OPEN,      /* or still connecting */
    GYRE__LIFE_CLOSING,   /* input is discarded, and the output is on its way */
    GYRE__LIFE_LINGERING, /* the peer has everything, and its EOF is awaited */
    GYRE__LIFE_ENDED,     /* only on_close and the cleaning up are left */
    GYRE__LIFE_GONE,      /* only the memory is left, which the loop still points to */
};

static const uint8_t gyre__life_moves[] = {
    [GYRE__LIFE_OPEN] = GYRE__TO(GYRE__LIFE_CLOSING) | GYRE__TO(GYRE__LIFE_ENDED),
    [GYRE__LIFE_CLOSING] = GYRE__TO(GYRE__LIFE_LINGERING) | GYRE__TO(GYRE__LIFE_ENDED),
    [GYRE__LIFE_LINGERING] = GYRE__TO(GYRE__LIFE_ENDED),
    [GYRE__LIFE_ENDED] = GYRE__TO(GYRE__LIFE_GONE),
    [GYRE__LIFE_GONE] = 0,
};

enum gyre__input {
    GYRE__INPUT_OPEN,
    GYRE__INPUT_BROKEN,     /* it stopped at an error, so no EOF follows the unconsumed input */
    GYRE__INPUT_IN_FILTERS, /* the socket's EOF has yet to pass them */
    GYRE__INPUT_ENDED,      /* EOF waits behind the unconsumed input */
    GYRE__INPUT_PASSED,     /* the user has had it */
    GYRE__INPUT_ABSENT,     /* the writing end of a pipe */
};

static const uint8_t gyre__input_moves[] = {
    [GYRE__INPUT_OPEN] = GYRE__TO(GYRE__INPUT_BROKEN) | GYRE__TO(GYRE__INPUT_IN_FILTERS) |
                         GYRE__TO(GYRE__INPUT_ENDED) | GYRE__TO(GYRE__INPUT_ABSENT),
    [GYRE__INPUT_BROKEN] = GYRE__TO(GYRE__INPUT_ENDED), /* a filter found its own end before */
    [GYRE__INPUT_IN_FILTERS] = GYRE__TO(GYRE__INPUT_ENDED),
    [GYRE__INPUT_ENDED] = GYRE__TO(GYRE__INPUT_PASSED),
    [GYRE__INPUT_PASSED] = GYRE__TO(GYRE__INPUT_ENDED), /* for a handler that begins after it */
    [GYRE__INPUT_ABSENT] = 0,
};

enum gyre__output {
    GYRE__OUTPUT_OPEN,
    GYRE__OUTPUT_SHUT,     /* no more writes, and the stream is whole */
    GYRE__OUTPUT_SEALED,   /* the filters have said their last words, and FIN follows the bytes */
    GYRE__OUTPUT_FINISHED, /* FIN has been sent */
    GYRE__OUTPUT_CUT,      /* no more writes, but the stream is not whole: no FIN may follow */
    GYRE__OUTPUT_ABSENT,   /* the reading end of a pipe */
};

static const uint8_t gyre__output_moves[] = {
    [GYRE__OUTPUT_OPEN] =
        GYRE__TO(GYRE__OUTPUT_SHUT) | GYRE__TO(GYRE__OUTPUT_CUT) | GYRE__TO(GYRE__OUTPUT_ABSENT),
    [GYRE__OUTPUT_SHUT] = GYRE__TO(GYRE__OUTPUT_SEALED),
    [GYRE__OUTPUT_SEALED] = GYRE__TO(GYRE__OUTPUT_FINISHED),
    [GYRE__OUTPUT_FINISHED] = 0,
    [GYRE__OUTPUT_CUT] = 0,
    [GYRE__OUTPUT_ABSENT] = 0,
};

/* What the next send is waiting for. */
enum gyre__sender {
    GYRE__SENDER_FREE,
    GYRE__SENDER_SENDING,  /* the result of the last */
    GYRE__SENDER_BLOCKED,  /* room in the socket */
    GYRE__SENDER_FETCHING, /* a disk: a job that fetches a file piece, or a file's own request */
    GYRE__SENDER_PACED,    /* a bandwidth limit */
};

static const uint8_t gyre__sender_moves[] = {
    [GYRE__SENDER_FREE] = GYRE__TO(GYRE__SENDER_SENDING) | GYRE__TO(GYRE__SENDER_FETCHING) |
                          GYRE__TO(GYRE__SENDER_PACED),
    [GYRE__SENDER_SENDING] = GYRE__TO(GYRE__SENDER_FREE) | GYRE__TO(GYRE__SENDER_BLOCKED),
    [GYRE__SENDER_BLOCKED] = GYRE__TO(GYRE__SENDER_FREE),
    [GYRE__SENDER_FETCHING] = GYRE__TO(GYRE__SENDER_FREE),
    [GYRE__SENDER_PACED] = GYRE__TO(GYRE__SENDER_FREE),
};

static inline void gyre__check_move(const uint8_t moves[], unsigned state, unsigned next) {
    (void)moves, (void)state, (void)next;
    assert(moves[state] & GYRE__TO(next));
}

/* As in GYRE__MOVE(conn, life, GYRE__LIFE_CLOSING). */
#define GYRE__MOVE(conn, part, next)                                                               \
    (gyre__check_move(gyre__##part##_moves, (conn)->part, next), (conn)->part = (next))

#endif
