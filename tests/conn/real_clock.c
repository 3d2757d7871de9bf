/* What the virtual clock cannot show: time within a turn, acknowledgements, and slack. */
#include "io/conn/state/conn.h"
#include "stream/many.h"

#include <errno.h>

static size_t take_slowly(gyre_conn *conn, const void *bytes, size_t len) {
    real_sleep(GYRE_MS(20));
    *(gyre_ns *)gyre_conn_data(conn) = real_now();
    gyre_conn_release(conn);
    return take_all(conn, bytes, len);
}

static void a_period_that_starts_late_in_a_turn_is_not_cut_short(void **state) {
    struct rig rig;
    gyre_ns released_at = GYRE_NEVER;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state),
             (gyre_conn_options){.on_data = take_slowly, .idle_timeout = GYRE_MS(30)});
    gyre_conn_set_data(rig.conn, &released_at);
    gyre_conn_hold(rig.conn);
    peer_send(&rig.peer, 1);
    require_ok(gyre_loop_run(rig.loop));
    expect_close(&rig, GYRE_CLOSE_IDLE_TIMEOUT, -ETIMEDOUT);
    assert_true(rig.closed_at - GYRE_MS(30) >= released_at);
    close_rig(&rig);
}

static gyre_ns last_callback_end;

/* Notes when the callback before it ended. */
static size_t take_after_another(gyre_conn *conn, const void *bytes, size_t len) {
    *(gyre_ns *)gyre_conn_data(conn) = last_callback_end;
    real_sleep(GYRE_MS(2));
    last_callback_end = real_now();
    return take_all(conn, bytes, len);
}

static void input_is_not_dated_before_the_callbacks_that_it_waited_for(void **state) {
    struct rig rigs[4];
    gyre_ns waited_until[COUNT_OF(rigs)];
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        join_rig(&rigs[i], loop, transport_of(state),
                 (gyre_conn_options){.on_data = take_after_another});
        gyre_conn_set_data(rigs[i].conn, &waited_until[i]);
    }
    for (size_t round = 1; round <= 3; round++) {
        last_callback_end = real_now();
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_send(&rigs[i].peer, 1);
        }
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            STEP_UNTIL(loop, rigs[i].consumed == round);
            assert_true(rigs[i].conn->since[GYRE_TIMEOUT_READ] >= waited_until[i]);
        }
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static void output_is_not_dated_before_it_was_sent(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state), (gyre_conn_options){0});
    for (int i = 0; i < 3; i++) {
        write_stream(&rig, 1);
        gyre_ns before = real_now();
        STEP_UNTIL(rig.loop, gyre_conn_output_size(rig.conn) == 0);
        assert_true(rig.conn->since[GYRE_TIMEOUT_IDLE] >= before);
    }
    close_rig(&rig);
}

static void a_backlog_that_the_kernel_sent_unseen_counts_as_activity(void **state) {
    const gyre_ns idle = GYRE_MS(60);
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state), (gyre_conn_options){0});
    write_stream(&rig, 512 * KIB);
    STEP_UNTIL(rig.loop, gyre_conn_output_size(rig.conn) == 0);
    gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_IDLE, idle);
    real_sleep(idle / 2);
    gyre_ns read_at = real_now();
    while (rig.peer.received < rig.written) {
        require(!peer_reaches_end(&rig.peer));
    }
    expect_close(&rig, GYRE_CLOSE_IDLE_TIMEOUT, -ETIMEDOUT);
    assert_true(rig.closed_at >= read_at + idle);
    close_rig(&rig);
}

static void lingering_starts_only_once_the_output_is_acknowledged(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state),
             (gyre_conn_options){.linger_timeout = GYRE_MS(2)});
    write_stream(&rig, MIB);
    gyre_conn_close(rig.conn);
    gyre_ns past_the_limit = real_now() + GYRE_MS(30);
    STEP_UNTIL(rig.loop, real_now() > past_the_limit);
    assert_int_equal(rig.closes, 0);
    feed(&rig, 1);
    expect_whole_stream(&rig);
    expect_close(&rig, GYRE_CLOSE_DONE, 0);
    close_rig(&rig);
}

static void slack_is_within_a_sixty_fourth_and_shares_wake_ups(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state), (gyre_conn_options){0});
    gyre_ns previous = 0;
    int wake_ups = 0;
    for (gyre_ns length = GYRE_SEC(6400); length < GYRE_SEC(6600); length += GYRE_SEC(1)) {
        gyre_ns before = real_now();
        gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_IDLE, length);
        gyre_ns after = real_now();
        require_ok(gyre_loop_step(rig.loop, 0));
        gyre_ns due = rig.conn->timer.entry.deadline;
        assert_in_range(due, before + length, after + length + length / 64);
        wake_ups += due != previous;
        previous = due;
    }
    assert_in_range(wake_ups, 2, 6);
    close_rig(&rig);
}

static void a_timeout_that_shrinks_a_little_at_a_time_stays_within_its_slack(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state), (gyre_conn_options){0});
    for (gyre_ns length = GYRE_SEC(6800); length > GYRE_SEC(6400); length -= GYRE_SEC(1)) {
        gyre_ns before = real_now();
        gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_IDLE, length);
        gyre_conn_set_timeout(rig.conn, GYRE_TIMEOUT_WRITE, GYRE_NEVER);
        gyre_ns after = real_now();
        require_ok(gyre_loop_step(rig.loop, 0));
        assert_in_range(gyre__timer_deadline(&rig.conn->timer), before + length,
                        after + length + length / 64);
    }
    close_rig(&rig);
}

static void output_that_is_blocked_is_looked_at_eight_times_a_period(void **state) {
    struct rig rig;
    join_rig(&rig, new_loop(GYRE_CLOCK_MONOTONIC), transport_of(state),
             (gyre_conn_options){.write_timeout = GYRE_SEC(800)});
    write_stream(&rig, 16 * MIB);
    STEP_UNTIL(rig.loop, rig.conn->sender == GYRE__SENDER_BLOCKED);
    require_ok(gyre_loop_step(rig.loop, 0));
    assert_in_range(gyre__timer_deadline(&rig.conn->timer) - real_now(), 1, GYRE_SEC(102));
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, a_period_that_starts_late_in_a_turn_is_not_cut_short),
        OVER(UNIX, input_is_not_dated_before_the_callbacks_that_it_waited_for),
        OVER(UNIX, output_is_not_dated_before_it_was_sent),
        OVER(TCP, a_backlog_that_the_kernel_sent_unseen_counts_as_activity),
        OVER(TCP, lingering_starts_only_once_the_output_is_acknowledged),
        OVER(UNIX, slack_is_within_a_sixty_fourth_and_shares_wake_ups),
        OVER(UNIX, a_timeout_that_shrinks_a_little_at_a_time_stays_within_its_slack),
        OVER_BOTH(output_that_is_blocked_is_looked_at_eight_times_a_period),
    };
    choose_codec();
    return RUN_SUITE(tests);
}
