/* A clean end means a whole stream, and bytes come before the error. */
#include "stream/many.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* ---- Every way to owe a reply, with every cause that could end it cleanly ---- */

static void owe_nothing(struct rig *rig) {
    (void)rig;
}

static void hold(struct rig *rig) {
    gyre_conn_hold(rig->conn);
}

static void pause_for_a_reason(struct rig *rig) {
    gyre_conn_add_pause(rig->conn, 1 << 9);
}

static void leave_an_eof_unanswered(struct rig *rig) {
    peer_shutdown(&rig->peer);
    STEP_UNTIL(rig->loop, rig->eofs == 1);
}

static void hold_but_shut_down(struct rig *rig) {
    gyre_conn_hold(rig->conn);
    gyre_conn_shutdown(rig->conn);
}

static void reach_the_deadline(struct rig *rig) {
    gyre_conn_set_timeout(rig->conn, GYRE_TIMEOUT_DEADLINE, GYRE_SEC(1));
    pass(rig, GYRE_SEC(1));
    assert_int_equal(rig->reason, GYRE_CLOSE_DEADLINE);
}

static void free_the_loop(struct rig *rig) {
    gyre_loop_free(rig->loop);
    rig->loop = NULL;
    assert_int_equal(rig->reason, GYRE_CLOSE_LOOP_FREED);
}

static void the_peer_is_reset_exactly_if_it_is_owed_more(void **state) {
    static const struct {
        void (*prepare)(struct rig *rig);
        int error;
    } debts[] = {
        {owe_nothing, 0},
        {hold_but_shut_down, 0},
        {hold, ECONNRESET},
        {pause_for_a_reason, ECONNRESET},
        {leave_an_eof_unanswered, ECONNRESET},
    };
    void (*const endings[])(struct rig *) = {reach_the_deadline, free_the_loop};
    for (size_t i = 0; i < COUNT_OF(debts) * COUNT_OF(endings); i++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){.on_eof = note_eof});
        write_stream(&rig, 100);
        pass(&rig, 0);
        debts[i / 2].prepare(&rig);
        endings[i % 2](&rig);
        expect_peer_to_end_with(&rig, debts[i / 2].error);
        assert_int_equal(rig.peer.received, 100);
        close_rig(&rig);
    }
}

/* The kernel would take all that is queued, but on_drain was going to write more. */
static void a_producer_that_waits_for_on_drain_owes_the_rest(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.high_mark = 100});
    write_stream(&rig, 1000);
    free_the_loop(&rig);
    expect_peer_to_end_with(&rig, ECONNRESET);
    close_rig(&rig);
}

static void write_the_next_part(gyre_conn *conn) {
    if (rig_of(conn)->written < 16 * MIB) {
        write_stream(rig_of(conn), MIB);
    }
}

static void the_peers_eof_does_not_close_a_download_halfway(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_drain = write_the_next_part});
    write_stream(&rig, 8 * MIB);
    peer_shutdown(&rig.peer);
    expect_whole_stream(&rig);
    assert_int_equal(rig.peer.received, 16 * MIB);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

/* ---- Bytes come before the error ---- */

static size_t answer_the_first_at_length(gyre_conn *conn, const void *bytes, size_t len) {
    if (rig_of(conn)->offers == 0) {
        write_stream(rig_of(conn), 16 * MIB);
    }
    return take_tens(conn, bytes, len);
}

static void a_throttled_connection_gets_its_input_before_the_reset(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.on_data = answer_the_first_at_length});
    feed(&rig, 100);
    pass(&rig, 0);
    require(peer_send(&rig.peer, 100) == 100);
    pass(&rig, 0);
    assert_int_equal(rig.consumed, 10);
    peer_reset(&rig.peer);
    STEP_UNTIL(rig.loop, rig.closes > 0);
    assert_int_equal(rig.reason, GYRE_CLOSE_ERROR);
    assert_int_equal(rig.consumed, 200);
    close_rig(&rig);
}

/* ---- No default cuts what cannot be reset ---- */

static void a_pipe_waits_for_its_reader_unless_it_is_given_a_timeout(void **state) {
    (void)state;
    for (gyre_ns timeout = 0; timeout <= GYRE_SEC(100); timeout += GYRE_SEC(100)) {
        int ends[2];
        require_ok(pipe2(ends, O_NONBLOCK));
        struct rig rig = {.loop = new_loop(GYRE_CLOCK_VIRTUAL), .peer.fd = ends[0]};
        gyre_conn_options options = recorded(&rig, (gyre_conn_options){.write_timeout = timeout});
        require_ok(gyre_conn_adopt_pipe(&rig.conn, rig.loop, ends[1], &options));
        require_ok(gyre_conn_set_options(rig.conn, &options)); /* which keeps a pipe's defaults */
        close(ends[1]);
        write_stream(&rig, MIB);
        gyre_conn_close(rig.conn);
        pass(&rig, GYRE_SEC(24 * 3600));
        if (timeout == 0) {
            size_t total = 0;
            for (ssize_t got = 1; got != 0; total += got > 0 ? (size_t)got : 0) {
                static char bytes[64 * 1024];
                pass(&rig, 0);
                got = read(ends[0], bytes, sizeof bytes);
            }
            assert_int_equal(total, MIB);
        }
        assert_int_equal(rig.reason, timeout == 0 ? GYRE_CLOSE_DONE : GYRE_CLOSE_WRITE_TIMEOUT);
        close_rig(&rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(TCP, the_peer_is_reset_exactly_if_it_is_owed_more),
        OVER(TCP, a_producer_that_waits_for_on_drain_owes_the_rest),
        OVER_BOTH(the_peers_eof_does_not_close_a_download_halfway),
        OVER(TCP, a_throttled_connection_gets_its_input_before_the_reset),
        cmocka_unit_test(a_pipe_waits_for_its_reader_unless_it_is_given_a_timeout),
    };
    return RUN_SUITE(tests);
}
