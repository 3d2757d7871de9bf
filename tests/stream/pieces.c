/* Gathered writes and shared bytes. */
#include "stream/many.h"

#include <errno.h>
#include <pthread.h>

static _Thread_local size_t allocations_left = SIZE_MAX;

void *real_malloc(size_t size) __asm__("__real_malloc");
void *rationed_malloc(size_t size) __asm__("__wrap_malloc");

void *rationed_malloc(size_t size) {
    if (allocations_left == 0) {
        return NULL;
    }
    allocations_left--;
    return real_malloc(size);
}

static gyre_bytes *share(size_t offset, size_t len) {
    gyre_bytes *bytes;
    require_ok(gyre_bytes_new(&bytes, stream_at(offset), len));
    return bytes;
}

static int write_shared(struct rig *rig, gyre_bytes *bytes) {
    int error =
        gyre_conn_write_pieces(rig->conn, &(gyre_piece){GYRE_PIECE_SHARED, .shared = bytes}, 1);
    rig->written += error == 0 ? bytes->len : 0;
    return error;
}

/* The next 3 * `each` bytes of the stream, as one piece of each kind. */
static int write_three_kinds(struct rig *rig, size_t each) {
    size_t ration = allocations_left;
    allocations_left = SIZE_MAX;
    size_t at = rig->written;
    const gyre_piece pieces[] = {
        {GYRE_PIECE_COPY, .bytes = stream_at(at), .len = each, .done = note_receipt},
        {GYRE_PIECE_SHARED, .shared = share(at + each, each), .done = note_receipt},
        {GYRE_PIECE_BORROWED, .bytes = stream_at(at + 2 * each), .len = each, .done = note_receipt},
    };
    allocations_left = ration;
    int error = gyre_conn_write_pieces(rig->conn, pieces, COUNT_OF(pieces));
    allocations_left = SIZE_MAX;
    gyre_bytes_release(pieces[1].shared);
    rig->written += error == 0 ? 3 * each : 0;
    return error;
}

static void pieces_of_every_kind_arrive_in_order_with_their_receipts(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    for (size_t i = 0; i < 200; i++) {
        require_ok(write_three_kinds(&rig, i * i));
    }
    require_ok(gyre_conn_write_pieces(rig.conn, NULL, 0));
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    pass(&rig, 0);
    assert_int_equal(rig.loans_sent, 600);
    assert_int_equal(stats_of(rig.loop).bytes_buffered, 0);
    close_rig(&rig);
}

static void a_gathered_write_that_is_refused_queues_nothing(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){.max_output = 1000});
    assert_int_equal(write_three_kinds(&rig, 334), -EMSGSIZE);
    assert_int_equal(write_three_kinds(&rig, 200), 0);
    assert_int_equal(write_three_kinds(&rig, 134), -ENOBUFS);
    assert_int_equal(gyre_conn_output_size(rig.conn), 600);
    gyre_conn_close(rig.conn);
    expect_whole_stream(&rig);
    close_rig(&rig);
    assert_int_equal(rig.loans_sent + rig.loans_cancelled, 3);
}

static void a_gathered_write_without_memory_queues_nothing(void **state) {
    int error = -ENOMEM;
    size_t ration = 0;
    for (; error != 0; ration++) {
        struct rig rig;
        open_rig(&rig, state, (gyre_conn_options){0});
        write_stream(&rig, 10);
        allocations_left = ration;
        error = write_three_kinds(&rig, 40 * KIB);
        assert_true(error == 0 || error == -ENOMEM);
        assert_int_equal(gyre_conn_output_size(rig.conn), rig.written);
        assert_int_equal(stats_of(rig.loop).bytes_buffered, rig.written);
        write_stream(&rig, 10);
        gyre_conn_close(rig.conn);
        expect_whole_stream(&rig);
        close_rig(&rig);
        assert_int_equal(rig.loans_sent, error == 0 ? 3 : 0);
    }
    assert_true(ration > 6);
}

static void a_bad_piece_refuses_the_whole_write(void **state) {
    struct rig rig;
    open_rig(&rig, state, (gyre_conn_options){0});
    gyre_bytes *bytes = share(0, 10);
    const gyre_piece bad[] = {
        {.kind = GYRE_PIECE_FILE + 1},
        {.kind = GYRE_PIECE_SHARED},
        {GYRE_PIECE_SHARED, .shared = bytes, .len = 5},
        {GYRE_PIECE_FILE, .fd = -1},
        {GYRE_PIECE_FILE, .offset = INT64_MAX, .len = 1},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const gyre_piece pair[] = {{.bytes = "x", .len = 1}, bad[i]};
        assert_int_equal(gyre_conn_write_pieces(rig.conn, pair, 2), -EINVAL);
    }
    const gyre_piece huge[] = {{.len = UINT64_MAX - 1}, {.len = 3}};
    assert_int_equal(gyre_conn_write_pieces(rig.conn, huge, 2), -EMSGSIZE);
    assert_int_equal(gyre_conn_output_size(rig.conn), 0);
    gyre_bytes_release(bytes);
    close_rig(&rig);
}

static void shared_bytes_count_once_however_many_connections_hold_them(void **state) {
    static struct rig rigs[2000];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state, (gyre_conn_options){0});
    gyre_bytes *bytes = share(0, 900 * KIB);
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        assert_int_equal(write_shared(&rigs[i], bytes), 0);
        assert_true(gyre_conn_congested(rigs[i].conn));
    }
    gyre_bytes_release(bytes);
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 900 * KIB);
    assert_in_range(stats_of(rigs->loop).buffer_memory, 900 * KIB, 1300 * KIB);
    for (size_t i = 1; i < COUNT_OF(rigs); i++) {
        gyre_conn_abort(rigs[i].conn);
    }
    gyre_conn_close(rigs[0].conn);
    expect_whole_stream(&rigs[0]);
    pass(rigs, 0);
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 0);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void a_history_of_shared_messages_counts_once_too(void **state) {
    struct rig rigs[3];
    const size_t count = 1000;
    gyre_bytes *history[1000];
    join_rigs(rigs, COUNT_OF(rigs), new_limited_loop(MIB), state, (gyre_conn_options){0});
    for (size_t i = 0; i < count; i++) {
        history[i] = share(i * 100, 100);
    }
    for (size_t i = 0; i < COUNT_OF(rigs) * count; i++) {
        require_ok(write_shared(&rigs[i / count], history[i % count]));
    }
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 100 * count);
    for (size_t i = 0; i < count; i++) {
        gyre_bytes_release(history[i]);
    }
    for (size_t i = 0; i < COUNT_OF(rigs); i++) {
        gyre_conn_shutdown(rigs[i].conn);
        expect_whole_stream(&rigs[i]);
    }
    assert_int_equal(stats_of(rigs->loop).bytes_buffered, 0);
    close_rigs(rigs, COUNT_OF(rigs));
}

static void *juggle(void *bytes) {
    for (int i = 0; i < 100000; i++) {
        gyre_bytes_release(gyre_bytes_retain(bytes));
    }
    bool is_whole = is_stream(((gyre_bytes *)bytes)->data, 100, 0);
    gyre_bytes_release(bytes);
    return is_whole ? bytes : NULL;
}

static void references_are_counted_across_threads(void **state) {
    (void)state;
    gyre_bytes *bytes = share(0, 100);
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        threads[i] = start_thread(juggle, gyre_bytes_retain(bytes));
    }
    gyre_bytes_release(bytes);
    gyre_bytes_release(NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *was_whole;
        require_ok(pthread_join(threads[i], &was_whole));
        assert_non_null(was_whole);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(pieces_of_every_kind_arrive_in_order_with_their_receipts),
        OVER(UNIX, a_gathered_write_that_is_refused_queues_nothing),
        OVER(UNIX, a_gathered_write_without_memory_queues_nothing),
        OVER(UNIX, a_bad_piece_refuses_the_whole_write),
        OVER(UNIX, shared_bytes_count_once_however_many_connections_hold_them),
        OVER(UNIX, a_history_of_shared_messages_counts_once_too),
        cmocka_unit_test(references_are_counted_across_threads),
    };
    return RUN_SUITE(tests);
}
