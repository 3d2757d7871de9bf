/* The loop's max_buffered in a crowd: who is refused, who is closed, and how much memory is held.
 */
#include "stream/many.h"

#include <errno.h>

static int try_write(struct rig *rig, size_t len) {
    int error = gyre_conn_write(rig->conn, stream_at(rig->written), len);
    rig->written += error == 0 ? len : 0;
    return error;
}

static void a_refusal_names_its_limit(void **state) {
    struct rig rig;
    join_rigs(&rig, 1, new_limited_loop(2000), state, (gyre_conn_options){.max_output = 3000});
    assert_int_equal(try_write(&rig, 3001), -EMSGSIZE);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_MAX_OUTPUT);
    assert_int_equal(try_write(&rig, 2001), -EMSGSIZE);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_MAX_BUFFERED);
    assert_int_equal(try_write(&rig, 1500), 0);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_NONE);
    assert_int_equal(try_write(&rig, 1501), -ENOBUFS);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_MAX_OUTPUT);
    assert_int_equal(try_write(&rig, 501), -ENOBUFS);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_MAX_BUFFERED);
    const gyre_piece no_file = {GYRE_PIECE_FILE, .fd = -1};
    assert_int_equal(gyre_conn_write_pieces(rig.conn, &no_file, 1), -EINVAL);
    assert_int_equal(gyre_conn_refused_by(rig.conn), GYRE_LIMIT_NONE);
    pass(&rig, 0);
    assert_int_equal(rig.drains, 1);
    close_rig(&rig);
}

static void stalled_readers_do_not_refuse_the_healthy(void **state) {
    static struct rig rigs[50];
    const size_t stalled = 5;
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(4 * MIB), state, (gyre_conn_options){0});
    size_t refusals = 0;
    for (int round = 0; round < 100; round++) {
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            int error = try_write(&rigs[i], 16 * KIB);
            assert_true(error == 0 || (i < stalled && error == -ENOBUFS));
            refusals += error != 0;
        }
        pass(rigs, 0);
        for (size_t i = stalled; i < COUNT_OF(rigs); i++) {
            peer_receive(&rigs[i].peer, SIZE_MAX);
        }
        assert_in_range(stats_of(rigs->loop).bytes_buffered, 0, 6 * MIB);
    }
    assert_true(refusals > 0);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void tiny_pieces_count_as_the_memory_they_take(void **state) {
    static struct rig rigs[200];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        size_t pieces = 0;
        while (gyre_conn_write_borrowed(rigs[i].conn, "x", 1, NULL, NULL) == 0) {
            pieces++;
        }
        assert_true(pieces > 0);
    }
    assert_in_range(stats_of(rigs->loop).buffer_memory, MIB, 2 * MIB + COUNT_OF(rigs) * 5 * KIB);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void lent_bytes_count_too(void **state) {
    static struct rig rigs[100];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(4 * MIB), state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        while (gyre_conn_write_borrowed(rigs[i].conn, stream_at(0), 100 * KIB, NULL, NULL) == 0) {
        }
    }
    assert_in_range(stats_of(rigs->loop).bytes_buffered, 4 * MIB, 6 * MIB);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void write_again(gyre_conn *conn) {
    struct rig *rig = rig_of(conn);
    while (rig->written < MIB && try_write(rig, 64 * KIB) == 0) {
    }
}

static void every_refused_writer_gets_its_turn(void **state) {
    static struct rig rigs[100];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(256 * KIB), state,
              (gyre_conn_options){.on_drain = write_again});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        write_again(rigs[i].conn);
    }
    gyre_ns limit = real_now() + GYRE_SEC(60);
    for (size_t done = 0; done < COUNT_OF(rigs);) {
        require(real_now() < limit);
        pass(rigs, 0);
        done = 0;
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_receive(&rigs[i].peer, SIZE_MAX);
            done += rigs[i].peer.received == MIB;
        }
    }
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 0);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void input_past_the_limit_closes_those_who_hold_most(void **state) {
    static struct rig rigs[102];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = take_none});
    feed(&rigs[0], 500 * KIB);
    feed(&rigs[1], 500 * KIB);
    for (size_t i = 2; i < COUNT_OF(rigs); i++) {
        require(peer_send(&rigs[i].peer, 6 * KIB) == 6 * KIB);
        pass(rigs, 0);
        assert_in_range(stats_of(rigs->loop).buffer_memory, 0, 2 * MIB);
    }
    pass(rigs, GYRE_SEC(10));
    assert_int_equal(stats_of(rigs->loop).bytes_received, 1600 * KIB);
    assert_true(rigs[0].closes + rigs[1].closes > 0);
    assert_int_equal(stats_of(rigs->loop).closes[GYRE_CLOSE_BUFFER_LIMIT],
                     rigs[0].closes + rigs[1].closes);
    close_rigs(rigs, COUNT_OF(rigs));
}

static size_t reply_at_length_and_decline(gyre_conn *conn, const void *bytes, size_t len) {
    write_stream(rig_of(conn), rig_of(conn)->offers == 0 ? KIB : 0);
    return take_none(conn, bytes, len);
}

/* The kernel would take all that is queued, but more may have been meant to follow. */
static void a_download_that_gives_way_does_not_look_whole(void **state) {
    struct rig rig;
    join_rigs(&rig, 1, new_limited_loop(16 * KIB), state,
              (gyre_conn_options){.on_data = reply_at_length_and_decline});
    require(peer_send(&rig.peer, 30 * KIB) == 30 * KIB);
    expect_close(&rig, GYRE_CLOSE_BUFFER_LIMIT, -ENOBUFS);
    expect_peer_to_end_with(&rig, ECONNRESET);
    close_rig(&rig);
}

enum {
    MESSAGE = 200 * 1000
};

static size_t take_whole_messages(gyre_conn *conn, const void *bytes, size_t len) {
    return take(conn, bytes, len, len < MESSAGE ? 0 : MESSAGE);
}

/* Together their messages are five times the limit. */
static void a_crowd_of_large_messages_is_slowed_down_and_not_closed(void **state) {
    static struct rig rigs[200];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(8 * MIB), state,
              (gyre_conn_options){.on_data = take_whole_messages, .max_input = 256 * KIB});
    gyre_ns limit = real_now() + GYRE_SEC(60);
    for (size_t done = 0; done < COUNT_OF(rigs);) {
        require(real_now() < limit);
        done = 0;
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_send(&rigs[i].peer, lesser(MESSAGE - rigs[i].peer.sent, 10 * KIB));
            done += rigs[i].consumed == MESSAGE;
        }
        require_ok(gyre_loop_step(rigs->loop, 0));
        assert_int_equal(stats_of(rigs->loop).connections, COUNT_OF(rigs));
        assert_in_range(stats_of(rigs->loop).buffer_memory, 0, 16 * MIB);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static void a_bandwidth_limit_closes_no_message_that_waits_for_memory(void **state) {
    static struct rig rigs[10];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = take_whole_messages, .read_bandwidth.rate = 20000});
    for (int tenths = 0, done = 0; done < (int)COUNT_OF(rigs); tenths++) {
        require(tenths < 1000);
        done = 0;
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            peer_send(&rigs[i].peer, MESSAGE - rigs[i].peer.sent);
            done += rigs[i].consumed == MESSAGE;
        }
        pass(rigs, GYRE_MS(100));
        assert_int_equal(stats_of(rigs->loop).connections, COUNT_OF(rigs));
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

static size_t reply_when_there_is_room(gyre_conn *conn, const void *bytes, size_t len) {
    bool replied = len >= MESSAGE && try_write(rig_of(conn), MESSAGE) == 0;
    return take(conn, bytes, len, replied ? MESSAGE : 0);
}

/* No peer reads, so once the replies have filled the limit, each whole request stays unconsumed. */
static void requests_whose_replies_are_refused_do_not_pile_up(void **state) {
    static struct rig rigs[500];
    const size_t limit = 16 * MIB;
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(limit), state,
              (gyre_conn_options){.on_data = reply_when_there_is_room, .max_input = 256 * KIB});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        const int small = 4 * KIB;
        require_ok(
            setsockopt(gyre_conn_fd(rigs[i].conn), SOL_SOCKET, SO_SNDBUF, &small, sizeof small));
        for (int round = 0; round < 3; round++) {
            peer_send(&rigs[i].peer, MESSAGE - rigs[i].peer.sent);
            pass(rigs, 0);
        }
        assert_in_range(stats_of(rigs->loop).buffer_memory, 0,
                        2 * limit + 2 * MIB + COUNT_OF(rigs) * 8 * KIB);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

/* Only the rest of these messages can make the room that the refused writes are waiting for. */
static void a_refused_write_does_not_strand_an_unfinished_message(void **state) {
    static struct rig rigs[4];
    gyre_loop *loop = new_limited_loop(MIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        accept_rig(&rigs[i], loop, transport_of(state),
                   (gyre_conn_options){.on_data = take_whole_messages});
        feed(&rigs[i], MESSAGE - 1);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(try_write(&rigs[i], 300 * KIB), -ENOBUFS);
    }
    pass(rigs, 0);
    require(peer_send(&rigs[0].peer, 1) == 1);
    pass(rigs, GYRE_SEC(61));
    assert_int_equal(rigs[0].consumed, MESSAGE);
    pass(rigs, GYRE_SEC(300)); /* the others stay silent, and make room by timing out */
    assert_int_equal(rigs[0].drains, 1);
    assert_int_equal(stats_of(loop).closes[GYRE_CLOSE_READ_TIMEOUT], COUNT_OF(rigs) - 1);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void silent_holders_give_way_to_a_message_that_waits_for_them(void **state) {
    static struct rig rigs[8];
    struct rig *healthy = &rigs[COUNT_OF(rigs) - 1];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = take_whole_messages, .read_timeout = GYRE_SEC(100)});
    for (struct rig *rig = rigs; rig < healthy; rig++) {
        peer_send(&rig->peer, 190 * KIB);
        pass(rigs, 0);
    }
    for (int second = 0; healthy->consumed == 0; second++) {
        require(second < 60);
        peer_send(&healthy->peer, MESSAGE - healthy->peer.sent);
        pass(rigs, GYRE_SEC(1));
    }
    assert_in_range(stats_of(rigs->loop).closes[GYRE_CLOSE_BUFFER_LIMIT], 1, COUNT_OF(rigs) - 2);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void a_stalled_download_does_not_cost_another_connection_its_message(void **state) {
    struct rig rigs[2];
    join_rigs(rigs, 2, new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = take_whole_messages});
    for (int round = 0; round < 3; round++) {
        while (try_write(&rigs[0], 4 * KIB) == 0) {
        }
        pass(rigs, 0);
    }
    feed(&rigs[1], MESSAGE);
    assert_int_equal(rigs[1].consumed, MESSAGE);
    assert_int_equal(rigs[1].closes, 0);
    close_rigs(rigs, 2);
}

static size_t await_record(gyre_layer *layer, const void *bytes, size_t len) {
    if (len < 16 * KIB) {
        return 0;
    }
    gyre_layer_deliver(layer, bytes, 16 * KIB);
    return 16 * KIB;
}

static void a_partly_arrived_record_closes_nobody(void **state) {
    static const gyre_filter records = {.on_input = await_record};
    static struct rig rigs[100];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(64 * KIB), state,
              (gyre_conn_options){.filters = {&records}});
    for (size_t part = 0; part < 2; part++) {
        for (size_t i = 0; i < COUNT_OF(rigs); i++) {
            feed(&rigs[i], part == 0 ? 15 * KIB : KIB);
        }
        pass(rigs, GYRE_SEC(30));
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(rigs[i].consumed, 16 * KIB);
    }
    close_rigs(rigs, COUNT_OF(rigs));
}

/* The bound of loop.h, where its part for each connection is nearly all of it. */
static void many_small_holders_stay_within_the_stated_bound(void **state) {
    static struct rig rigs[2000];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = take_none});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        feed(&rigs[i], 1999);
        feed(&rigs[i], 1);
        while (try_write(&rigs[i], 100) == 0) {
        }
    }
    assert_in_range(stats_of(rigs->loop).buffer_memory, MIB, 2 * MIB + COUNT_OF(rigs) * 8 * KIB);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void the_limit_is_on_by_default_and_can_be_turned_off(void **state) {
    const size_t len = 256 * MIB + 1;
    const size_t limits[] = {0, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rig rig;
        join_rigs(&rig, 1, new_limited_loop(limits[i]), state,
                  (gyre_conn_options){.max_output = SIZE_MAX});
        /* Aborted before any of it is read. */
        assert_int_equal(gyre_conn_write_borrowed(rig.conn, "", len, NULL, NULL),
                         limits[i] == 0 ? -EMSGSIZE : 0);
        gyre_conn_abort(rig.conn);
        close_rig(&rig);
    }
}

static size_t pause_the_first_time(gyre_conn *conn, const void *bytes, size_t len) {
    if (rig_of(conn)->offers > 0) {
        return take_all(conn, bytes, len);
    }
    gyre_conn_pause(conn);
    return take_none(conn, bytes, len);
}

static void a_crowd_that_pauses_stays_open_and_within_the_limit(void **state) {
    static struct rig rigs[1000];
    const size_t each = 100 * KIB;
    const size_t pool = 2 * MIB;
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state,
              (gyre_conn_options){.on_data = pause_the_first_time});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        require(peer_send(&rigs[i].peer, each) == each);
    }
    pass(rigs, GYRE_SEC(3600));
    assert_in_range(stats_of(rigs->loop).buffer_memory, MIB,
                    2 * MIB + pool + COUNT_OF(rigs) * 2 * KIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(rigs[i].offers, 1);
        gyre_conn_resume(rigs[i].conn);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        STEP_UNTIL(rigs->loop, rigs[i].consumed == each);
    }
    assert_int_equal(stats_of(rigs->loop).buffer_memory, 0);
    assert_in_range(rigs[0].offers, 2, 20); /* reads are back at their full size */
    close_rigs(rigs, COUNT_OF(rigs));
}

static void memory_comes_back_after_a_spike(void **state) {
    static struct rig rigs[50];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(0), state, (gyre_conn_options){0});
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        write_stream(&rigs[i], MIB);
    }
    assert_in_range(stats_of(rigs->loop).buffer_memory, 50 * MIB, 51 * MIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        gyre_conn_abort(rigs[i].conn);
    }
    pass(rigs, 0);
    assert_in_range(stats_of(rigs->loop).buffer_memory, 0, 4 * MIB);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void a_gathered_write_is_not_made_to_wait_for_room_that_cannot_come(void **state) {
    static gyre_piece pieces[3000];
    struct rig rig;
    join_rigs(&rig, 1, new_limited_loop(64 * KIB), state, (gyre_conn_options){0});
    for (gyre_piece_kind kind = GYRE_PIECE_COPY; kind <= GYRE_PIECE_BORROWED; kind++) {
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            pieces[i] = (gyre_piece){kind, .bytes = "x", .len = 1};
        }
        assert_int_equal(gyre_conn_write_pieces(rig.conn, pieces, COUNT_OF(pieces)),
                         kind == GYRE_PIECE_COPY ? 0 : -EMSGSIZE);
    }
    close_rig(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER(UNIX, a_refusal_names_its_limit),
        OVER(UNIX, stalled_readers_do_not_refuse_the_healthy),
        OVER(UNIX, tiny_pieces_count_as_the_memory_they_take),
        OVER(UNIX, lent_bytes_count_too),
        OVER(UNIX, every_refused_writer_gets_its_turn),
        OVER(UNIX, input_past_the_limit_closes_those_who_hold_most),
        OVER(TCP, a_download_that_gives_way_does_not_look_whole),
        OVER(UNIX, a_crowd_of_large_messages_is_slowed_down_and_not_closed),
        OVER(UNIX, a_bandwidth_limit_closes_no_message_that_waits_for_memory),
        OVER(UNIX, requests_whose_replies_are_refused_do_not_pile_up),
        OVER(UNIX, a_refused_write_does_not_strand_an_unfinished_message),
        OVER(UNIX, silent_holders_give_way_to_a_message_that_waits_for_them),
        OVER(UNIX, a_stalled_download_does_not_cost_another_connection_its_message),
        OVER(UNIX, a_partly_arrived_record_closes_nobody),
        OVER(UNIX, many_small_holders_stay_within_the_stated_bound),
        OVER(UNIX, the_limit_is_on_by_default_and_can_be_turned_off),
        OVER(UNIX, a_crowd_that_pauses_stays_open_and_within_the_limit),
        OVER(UNIX, memory_comes_back_after_a_spike),
        OVER(UNIX, a_gathered_write_is_not_made_to_wait_for_room_that_cannot_come),
    };
    return RUN_SUITE(tests);
}
