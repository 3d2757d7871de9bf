/* Two rules, tried on generated authorities:
 *
 *   1. gyre admits no peer that `openssl verify` refuses as revoked.
 *   2. A session is resumed only where a full handshake would succeed.
 *
 * GYRE_ROUNDS sets how many authorities each test makes. */
#include "tls/ends.h"
#include "tls/tool.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MAX_CHAIN = 4,
    STEP = 10 * 60, /* seconds between the moments at which something may expire */
    STEPS = 4,
    DAY = 24 * 60 * 60,
};

/* ---- The date, which this program replaces for itself and for OpenSSL ---- */

static time_t date;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc reserves its names. */
time_t time(time_t *out) {
    if (out) {
        *out = date;
    }
    return date;
}

/* ---- Authorities ---- */

static uint64_t dice;

static bool one_in(uint64_t odds) {
    return random_below(&dice, odds) == 0;
}

/* Seconds from now: mostly a day, or else between two of the steps. */
static int64_t some_life(uint64_t odds) {
    return one_in(odds) ? (int64_t)random_below(&dice, STEPS) * STEP + STEP / 2 : DAY;
}

struct text {
    char bytes[16 * KIB];
};

static void append(struct text *text, const char *more) {
    size_t len = strlen(text->bytes);
    require(len + strlen(more) < sizeof text->bytes);
    memcpy(text->bytes + len, more, strlen(more) + 1);
}

struct authority {
    size_t length;
    const struct cert *chain[MAX_CHAIN]; /* from the peer's own up to the root */
    struct text trusted, sent, lists;
    bool knows_root;
    bool is_flawless; /* nothing stands in the way of admitting the peer today */
    bool is_revoked;  /* a list names one of the chain, and the verifier has all up to that one */
};

/* Returns whether they name `subject`. */
static bool publish_lists(struct authority *made, const struct cert *issuer,
                          const struct cert *subject) {
    bool has_base = !one_in(6), base_is_stale = one_in(8), base_names = one_in(10);
    bool has_delta = one_in(2), delta_is_stale = one_in(4), delta_names = one_in(5);
    const struct crl_plan base = {
        issuer,       base_names ? subject : test_leaf(),          .start = -DAY,
        .number = 10, .end = base_is_stale ? -STEP : some_life(3), .has_deltas = !one_in(4),
    };
    const struct crl_plan delta = {
        issuer,
        delta_names ? subject : NULL,
        .start = -DAY / 2,
        .number = 11,
        .end = delta_is_stale ? -STEP : some_life(3),
        .base_number = 10,
    };
    const char *lists[] = {has_base ? make_list(base) : "", has_delta ? make_list(delta) : ""};
    bool first = one_in(2);
    append(&made->lists, lists[first]);
    append(&made->lists, lists[!first]);
    if (subject == made->chain[0]) {
        made->is_flawless &= has_base && !base_is_stale;
        if (one_in(4)) { /* one that was published ahead of its time */
            append(&made->lists, make_list((struct crl_plan){issuer, subject, .start = some_life(1),
                                                             .end = 2 * DAY, .number = 12}));
        }
    }
    return (has_base && base_names) || (has_delta && delta_names);
}

static void make_chain(struct authority *made) {
    static const char *const subjects[MAX_CHAIN] = {"peer", "first", "second", "third"};
    static const struct cert *keys[MAX_CHAIN];
    for (size_t i = made->length; i-- > 0;) {
        keys[i] = made->chain[i] =
            make_cert((struct cert_plan){subjects[i], i == 0 ? LOOPBACK_NAMES : NULL,
                                         i + 1 < made->length ? made->chain[i + 1] : NULL, keys[i],
                                         .is_ca = i > 0, .life = some_life(8)});
    }
}

static void make_authority(struct authority *made) {
    *made =
        (struct authority){.length = 2 + random_below(&dice, MAX_CHAIN - 1), .is_flawless = true};
    make_chain(made);
    uint64_t in_ca = 1 + random_below(&dice, (1u << made->length) - 1);
    bool is_connected = true, is_anchored = false, is_named = false;
    for (size_t i = 0; i < made->length; i++) {
        require(made->chain[i]);
        bool is_trusted = in_ca >> i & 1, is_sent = i > 0 && !one_in(i + 1 < made->length ? 8 : 2);
        append(&made->trusted, is_trusted ? made->chain[i]->pem : "");
        append(&made->sent, is_sent ? made->chain[i]->pem : "");
        is_connected &= i == 0 || is_trusted || is_sent;
        is_anchored |= i > 0 && is_trusted && is_connected;
        if (i + 1 < made->length && publish_lists(made, made->chain[i + 1], made->chain[i])) {
            is_named = true;
            made->is_revoked |= is_connected;
        }
    }
    made->knows_root = is_connected;
    made->is_flawless &= is_anchored && !is_named;
}

/* ---- gyre's verdict ---- */

static struct link scene;
static gyre_tls *server, *client, *stranger;
static gyre_tls_options calling;

static int part(void **state) {
    (void)state;
    link_close(&scene, &server, &client);
    gyre_tls_free(stranger);
    stranger = NULL;
    return 0;
}

/* The verifier is the server or the client, under either version. */
static void set_scene(const struct authority *authority) {
    static struct text ca, shown;
    ca = authority->trusted;
    append(&ca, authority->lists.bytes);
    shown = authority->sent;
    append(&shown, authority->chain[0]->both_pem);

    gyre_tls_options serving = {.configure = use_x25519};
    calling = (gyre_tls_options){.configure = one_in(2) ? use_tls12 : use_x25519};
    bool server_verifies = one_in(2);
    (server_verifies ? &serving : &calling)->ca = text_source(ca.bytes);
    (server_verifies ? &calling : &serving)->cert = text_source(shown.bytes);
    part(NULL);
    server = new_server(serving);
    client = new_client(calling);
    link_open(&scene, server);
}

static size_t rounds(size_t usual) {
    const char *asked = getenv("GYRE_ROUNDS");
    return asked ? strtoul(asked, NULL, 10) : usual;
}

/* ---- Rule 1 ---- */

static bool openssl_finds_revoked(const struct authority *authority) {
    if (authority->lists.bytes[0] == '\0') {
        return false;
    }
    /* It gets the longest chain that can be made of what the verifier has. */
    static struct text known;
    known = authority->trusted;
    append(&known, authority->sent.bytes);
    put_text("known", known.bytes);
    put_text("lists", authority->lists.bytes);
    put_text("peer", authority->chain[0]->pem);
#define VERIFY "verify -trusted known -CRLfile lists -crl_check_all -extended_crl -use_deltas "
    bool passes = run_openssl(authority->knows_root ? VERIFY "peer" : VERIFY "-partial_chain peer");
    require(passes || openssl_said("depth lookup"));
    return openssl_said("certificate revoked");
}

static void no_peer_is_admitted_that_openssl_verify_finds_revoked(void **state) {
    (void)state;
    static struct authority authority;
    size_t admitted = 0, revoked = 0;
    for (size_t round = 0; round < rounds(60); round++) {
        make_authority(&authority);
        set_scene(&authority);
        bool admits = link_call(&scene, client, "127.0.0.1");
        /* The program is slow, so of those refused it sees only enough to show that it can object.
         */
        bool openssl_objects = (admits || revoked < 3) && openssl_finds_revoked(&authority);
        /* The program stops at the first missing list, so what was generated is checked as well. */
        if (admits ? openssl_objects || authority.is_revoked : authority.is_flawless) {
            fail_msg("round %zu: %s%s%s\nca:\n%s%s\nsent:\n%s%s", round, admits ? "admitted" : "",
                     scene.server.failure, scene.client.failure, authority.trusted.bytes,
                     authority.lists.bytes, authority.chain[0]->pem, authority.sent.bytes);
        }
        admitted += admits;
        revoked += openssl_objects;
    }
    print_message("%zu peers were admitted\n", admitted);
    assert_true(admitted > 0 && revoked > 0);
}

/* ---- Rule 2 ---- */

static bool full_handshake_succeeds(void) {
    gyre_tls *before = stranger;
    stranger = new_client(calling);
    bool succeeds = link_call(&scene, stranger, "127.0.0.1");
    gyre_tls_free(before);
    return succeeds;
}

static void no_session_is_resumed_where_a_full_handshake_would_fail(void **state) {
    (void)state;
    static struct authority authority;
    size_t resumed = 0, ended = 0;
    const time_t today = date;
    for (size_t round = 0; round < rounds(20); round++) {
        do {
            make_authority(&authority);
        } while (!authority.is_flawless);
        set_scene(&authority);
        require(link_call(&scene, client, "127.0.0.1"));
        for (int step = 0; step <= STEPS; step++, date += STEP) {
            bool admits = link_call(&scene, client, "127.0.0.1");
            bool resumes = admits && end_info(&scene.server)->resumed;
            if (admits != full_handshake_succeeds() || (step == 0 && !resumes)) {
                fail_msg("round %zu, step %d: admitted %d, resumed %d", round, step, admits,
                         resumes);
            }
            resumed += resumes && step > 0;
            if (!admits) {
                ended++;
                break;
            }
        }
        date = today;
    }
    print_message("%zu sessions resumed later on, and %zu peers lost their trust\n", resumed,
                  ended);
    assert_true(resumed > 0 && ended > 0);
}

int main(void) {
    struct timespec now;
    require_ok(clock_gettime(CLOCK_REALTIME, &now));
    date = now.tv_sec;
    dice = test_seed();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_peer_is_admitted_that_openssl_verify_finds_revoked, part),
        cmocka_unit_test_teardown(no_session_is_resumed_where_a_full_handshake_would_fail, part),
    };
    return RUN_SUITE(tests);
}
