/* Fails one allocation after another, gyre's and OpenSSL's alike, from loading to closing.
 *
 * There are many thousands, so a run tries a seeded sample of OpenSSL's, and all of gyre's.
 * GYRE_SWEEP=N tries one in N; with 1 it takes some minutes. */
#include "faults/scarcity.h"
#include "faults/wrap.h"
#include "tls/decode.h"
#include "tls/ends.h"
#include "tls/shared.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool openssl_is_scarce;
static size_t openssl_blocks;

/* OpenSSL's blocks bypass the wrapping, so that they are counted apart. */
void *real_realloc(void *block, size_t size) __asm__("__real_realloc");
void real_free(void *block) __asm__("__real_free");

/* For the leak sanitizer, if there is one: this test judges OpenSSL's blocks itself. */
void excuse_leak(const void *block) __asm__("__lsan_ignore_object") __attribute__((weak));

static bool openssl_may_allocate(void) {
    void *volatile request = openssl_is_scarce ? malloc(1) : NULL;
    bool granted = request || !openssl_is_scarce;
    free(request);
    return granted;
}

static void openssl_free(void *block, const char *file, int line) {
    (void)file;
    (void)line;
    openssl_blocks -= block != NULL;
    real_free(block);
}

static void *openssl_realloc(void *old, size_t size, const char *file, int line) {
    if (size == 0) {
        openssl_free(old, file, line);
        return NULL;
    }
    void *block = openssl_may_allocate() ? real_realloc(old, size) : NULL;
    openssl_blocks += block && !old;
    if (block && excuse_leak) {
        excuse_leak(block);
    }
    return block;
}

static void *openssl_malloc(size_t size, const char *file, int line) {
    return openssl_realloc(NULL, size, file, line);
}

/* OpenSSL 3.0's decoders crash if memory fails within them, so they are spared. */
WRAP(int, gyre__tls_decode_pem, struct gyre__tls_contents *out, struct gyre__tls_span block,
     const char *password) {
    bool was_scarce = openssl_is_scarce;
    openssl_is_scarce = false;
    int error = REAL(gyre__tls_decode_pem)(out, block, password);
    openssl_is_scarce = was_scarce;
    return error;
}

/* ---- Workloads, which return whether all went well ---- */

static gyre_tls_options serving, calling;
static gyre_tls *server, *client;

static bool load_and_reload(void) {
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    int error = gyre_tls_new(&tls, &serving, why);
    if (error == 0) {
        error = gyre_tls_reload(tls, &(gyre_tls_options){.cert = serving.cert}, why);
        (void)gyre_tls_expiry(tls);
        gyre_tls_free(tls);
    }
    require((error == 0) == (why[0] == '\0'));
    return error == 0;
}

static size_t answer(gyre_conn *conn, const void *bytes, size_t len) {
    const gyre_tls_info *info;
    if (gyre_tls_conn_info(&info, conn) < 0 || gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    } else {
        require(info->peer_subject && strcmp(info->peer_subject, "CN=leaf") == 0);
    }
    return end_receive(conn, bytes, len);
}

static bool join(struct end *end, gyre_loop *loop, int fd, gyre_tls *tls) {
    gyre_conn_options options =
        end_options(end, tls, (gyre_conn_options){.on_data = tls == server ? answer : NULL});
    if (gyre_conn_adopt(&end->conn, loop, fd, &options) < 0) {
        require_ok(close(fd));
        return false;
    }
    return true;
}

static bool call(gyre_loop *loop) {
    int fds[2];
    socket_pair(fds, UNIX);
    struct end callee, caller;
    bool has_callee = join(&callee, loop, fds[0], server);
    bool has_caller = join(&caller, loop, fds[1], client);
    if (has_caller) {
        bool sent = gyre_tls_conn_set_name(caller.conn, "localhost") == 0 &&
                    gyre_conn_write(caller.conn, "hello", 5) == 0;
        (sent ? gyre_conn_shutdown : gyre_conn_abort)(caller.conn);
    }
    require_ok(gyre_loop_advance(loop, GYRE_SEC(600)));
    require(callee.closes == has_callee && caller.closes == has_caller);
    require(caller.received == 0 || strcmp(caller.text, "hello") == 0);
    bool done = has_caller && caller.reason == GYRE_CLOSE_DONE;
    require(!done || caller.received > 0);
    return done;
}

static void forget_sessions(void) {
    while (client->sessions.count > 0) {
        SSL_SESSION_free(client->sessions.all[--client->sessions.count]);
    }
    client->sessions.history_count = 0;
}

static bool call_and_resume(void) {
    gyre_loop *loop;
    if (gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}) < 0) {
        return false;
    }
    bool went_well = call(loop);
    went_well = went_well && call(loop);
    gyre_loop_free(loop);
    forget_sessions();
    return went_well;
}

/* ---- The sweep ---- */

/* Returns whether the workload got as far as the failing request. */
static bool survives(bool (*workload)(void), size_t nth, bool lasting) {
    size_t fds = count_open_fds(), blocks = live_allocations();
    scarcity_begin(MEMORY, nth, lasting);
    bool went_well = workload();
    bool struck = scarcity_end();
    if (live_allocations() != blocks || count_open_fds() != fds || (!struck && !went_well) ||
        ERR_peek_error() != 0) {
        fail_msg("request %zu failed: %zu blocks and %zu fds left, error queue %lx", nth,
                 live_allocations() - blocks, count_open_fds() - fds, ERR_peek_error());
    }
    return struck;
}

static size_t sweep(bool (*workload)(void), size_t stride) {
    uint64_t dice = test_seed();
    size_t runs = 0;
    for (int lasting = 0; lasting < 2; lasting++) {
        for (size_t nth = 1; survives(workload, nth, lasting); runs++) {
            nth += 1 + random_below(&dice, 2 * stride - 1);
        }
    }
    return runs;
}

static void exhaust(bool (*workload)(void), size_t stride) {
    require(workload() && workload()); /* OpenSSL sets much up on first use */
    size_t before = openssl_blocks;
    openssl_is_scarce = false;
    size_t own = sweep(workload, 1);
    assert_int_equal(openssl_blocks, before);
    openssl_is_scarce = true;
    const char *asked = getenv("GYRE_SWEEP");
    size_t all = sweep(workload, asked ? strtoul(asked, NULL, 10) : stride);
    print_message("%zu of gyre's requests failed in turn, then %zu with OpenSSL's\n", own, all);
    /* OpenSSL leaks a few blocks on some of its own error paths. An SSL would be dozens. */
    assert_true(openssl_blocks < before + 32 + all / 8);
    assert_true(own > 4 && all > 30); /* or the wrapping has stopped working */
}

static int end_scarcity(void **state) {
    (void)state;
    scarcity_end();
    return 0;
}

static void memory_may_run_out_while_loading(void **state) {
    (void)state;
    exhaust(load_and_reload, 40);
}

static void memory_may_run_out_while_connected(void **state) {
    (void)state;
    exhaust(call_and_resume, 400);
}

static void a_name_is_freed_though_its_handshake_never_began(void **state) {
    (void)state;
    size_t blocks = live_allocations();
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int fds[2];
    socket_pair(fds, UNIX);
    struct end caller;
    require(join(&caller, loop, fds[0], client));
    require_ok(gyre_tls_conn_set_name(caller.conn, "localhost"));
    gyre_conn_abort(caller.conn);
    gyre_loop_free(loop);
    require_ok(close(fds[1]));
    assert_int_equal(live_allocations(), blocks);
}

int main(void) {
    require(CRYPTO_set_mem_functions(openssl_malloc, openssl_realloc, openssl_free));
    gyre_tls_source pair = text_source(JOIN(test_leaf()->both_pem, test_root()->pem));
    serving = (gyre_tls_options){
        pair,
        .ca = text_source(JOIN(test_root()->pem, make_crl(test_root(), NULL))),
        .more = &(gyre_tls_pair){.cert = pair},
        .more_count = 1,
        .alpn = "h2",
    };
    calling = (gyre_tls_options){pair, .alpn = "h2", .configure = use_x25519};
    server = new_server(serving);
    client = new_client(calling);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(memory_may_run_out_while_loading, end_scarcity),
        cmocka_unit_test_teardown(memory_may_run_out_while_connected, end_scarcity),
        cmocka_unit_test(a_name_is_freed_though_its_handshake_never_began),
    };
    int status = RUN_SUITE(tests);
    gyre_tls_free(server);
    gyre_tls_free(client);
    return status;
}
