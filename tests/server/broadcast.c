#include "await.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum {
    LOOPS = 3,
    COST = 128 + 8, /* of one message */
    FITTING = 10,
    FLOOD = 5000,
    SUBSCRIBERS = 4200, /* several turns' worth of sends */
    BATCH = 256,
};

/* What one loop has seen. */
struct ear {
    atomic_size_t taken;
    atomic_size_t rooms;
    atomic_bool declines;
    uint64_t digest; /* depends on the order */
    uint64_t next_from[LOOPS];
    uint64_t sent;
    uint64_t dice;
};

static struct hub {
    gyre_group *group;
    gyre_broadcast *broadcast;
    struct ear ears[LOOPS];
} hub;

static gyre_loop *loop_at(size_t index) {
    return gyre_group_loop(hub.group, index);
}

/* A message holds its number among those of its source, which is the tag. */
static int send_from(size_t source) {
    gyre_bytes *bytes;
    require_ok(gyre_bytes_new(&bytes, &hub.ears[source].sent, sizeof(uint64_t)));
    int error = gyre_broadcast_send(hub.broadcast, loop_at(source), bytes, source);
    gyre_bytes_release(bytes);
    hub.ears[source].sent += error == 0;
    return error;
}

static size_t send_until_refused(size_t source) {
    size_t count = 0;
    int error;
    while ((error = send_from(source)) == 0) {
        count++;
    }
    assert_int_equal(error, -ENOBUFS);
    return count;
}

static bool take(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t source) {
    require(context == &hub);
    struct ear *ear = gyre_loop_data(loop);
    if (ear->declines) {
        return false;
    }
    require(*(const uint64_t *)bytes->data == ear->next_from[source]++);
    ear->digest = ear->digest * 1000003 + source + 1;
    ear->taken++;
    return true;
}

static void count_room(gyre_loop *loop, void *context) {
    (void)context;
    ((struct ear *)gyre_loop_data(loop))->rooms++;
}

static void begin(gyre_broadcast_options options) {
    hub = (struct hub){0};
    require_ok(gyre_group_new(&hub.group, LOOPS, NULL));
    for (size_t i = 0; i < LOOPS; i++) {
        gyre_loop_set_data(loop_at(i), &hub.ears[i]);
    }
    options.context = &hub;
    require_ok(gyre_broadcast_new(&hub.broadcast, hub.group, &options));
}

static void begin_with_little_room(void) {
    begin((gyre_broadcast_options){
        .on_message = take, .on_room = count_room, .allowance = (size_t)FITTING * COST});
}

/* Without threads, so that nothing happens in between. */
static void step_all(void) {
    for (size_t i = 0; i < (size_t)3 * LOOPS; i++) {
        require_ok(gyre_loop_step(loop_at(i % LOOPS), 0));
    }
}

static void a_loop_that_declines_holds_each_source_to_its_own_allowance(void **state) {
    (void)state;
    begin_with_little_room();
    hub.ears[2].declines = true;
    assert_int_equal(send_until_refused(0), FITTING);
    step_all();
    assert_int_equal(hub.ears[0].taken, FITTING);
    assert_int_equal(send_from(0), -ENOBUFS);
    require_ok(send_from(1));

    hub.ears[2].declines = false;
    step_all();
    assert_int_equal(hub.ears[2].taken + hub.ears[0].rooms, 0);
    gyre_broadcast_resume(hub.broadcast, loop_at(2));
    step_all();
    assert_int_equal(hub.ears[2].taken, FITTING + 1);
    assert_int_equal(hub.ears[0].rooms, 1);
    assert_int_equal(hub.ears[1].rooms, 0);
    assert_int_equal(send_until_refused(0), FITTING);
    gyre_group_free(hub.group);
    assert_int_equal(hub.ears[2].taken, FITTING + 1);
}

static void a_turn_takes_only_a_batch(void **state) {
    (void)state;
    begin((gyre_broadcast_options){.on_message = take});
    size_t count = send_until_refused(0);
    assert_int_equal(count, 256 * 1024 / COST + 1);
    require_ok(gyre_loop_step(loop_at(1), 0));
    assert_int_equal(hub.ears[1].taken, 256);
    STEP_UNTIL(loop_at(1), hub.ears[1].taken == count);
    gyre_group_free(hub.group);
}

static void a_loop_that_has_ended_holds_nobody_up(void **state) {
    (void)state;
    begin_with_little_room();
    hub.ears[2].declines = true;
    (void)send_until_refused(0);
    require_ok(gyre_group_start(hub.group));
    gyre_loop_stop(loop_at(2));
    AWAIT(hub.ears[0].rooms == 1);
    assert_int_equal(send_from(2), -ECANCELED);
    require_ok(send_from(0));
    AWAIT(hub.ears[1].taken == FITTING + 1);
    gyre_group_free(hub.group);
}

static void flood(gyre_loop *loop, void *context) {
    (void)context;
    struct ear *ear = gyre_loop_data(loop);
    while (ear->sent < FLOOD && send_from((size_t)(ear - hub.ears)) == 0) {
    }
}

static void resume(gyre_loop *loop, void *data) {
    (void)data;
    gyre_broadcast_resume(hub.broadcast, loop);
}

static bool take_now_or_later(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t source) {
    switch (random_below(&((struct ear *)gyre_loop_data(loop))->dice, 50)) {
    case 0:
        require_ok(gyre_loop_post(loop, resume, NULL));
        return false;
    case 1:
        resume(loop, NULL);
        return false;
    default:
        return take(loop, context, bytes, source);
    }
}

static void floods_from_every_loop_reach_all_in_one_order(void **state) {
    (void)state;
    begin((gyre_broadcast_options){
        .on_message = take_now_or_later, .on_room = flood, .allowance = (size_t)50 * COST});
    uint64_t seed = test_seed();
    for (size_t i = 0; i < LOOPS; i++) {
        hub.ears[i].dice = random_next(&seed);
        require_ok(gyre_loop_post(loop_at(i), flood, NULL));
    }
    require_ok(gyre_group_start(hub.group));
    for (size_t i = 0; i < LOOPS; i++) {
        AWAIT(hub.ears[i].taken == (size_t)LOOPS * FLOOD);
        assert_int_equal(hub.ears[i].digest, hub.ears[0].digest);
    }
    gyre_group_free(hub.group);
}

static void bad_calls_are_refused(void **state) {
    (void)state;
    begin_with_little_room();
    gyre_broadcast *other = NULL;
    assert_int_equal(gyre_broadcast_new(&other, hub.group, NULL), -EINVAL);
    assert_int_equal(gyre_broadcast_send(hub.broadcast, loop_at(0), NULL, 0), -EINVAL);
    gyre_loop *stranger = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_bytes *bytes;
    require_ok(gyre_bytes_new(&bytes, "", 0));
    assert_int_equal(gyre_broadcast_send(hub.broadcast, stranger, bytes, 0), -EINVAL);
    gyre_bytes_release(bytes);
    gyre_loop_free(stranger);
    require_ok(gyre_group_start(hub.group));
    assert_int_equal(
        gyre_broadcast_new(&other, hub.group, &(gyre_broadcast_options){.on_message = take}),
        -EBUSY);
    assert_null(other);
    gyre_group_free(hub.group);
}

static gyre_conn *subscribers[SUBSCRIBERS];

/* Only the last of a batch is passed on, which keeps the test quick. */
static bool publish(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t source) {
    (void)take(loop, context, bytes, source);
    if (loop == loop_at(0) && hub.ears[0].taken % BATCH == 0) {
        for (size_t i = 0; i < SUBSCRIBERS; i++) {
            assert_int_equal(gyre_conn_output_size(subscribers[i]), 0);
            require_ok(gyre_conn_write(subscribers[i], "x", 1));
        }
    }
    return true;
}

static void a_batch_waits_until_the_output_of_the_last_has_been_sent(void **state) {
    (void)state;
    struct rlimit files;
    require_ok(getrlimit(RLIMIT_NOFILE, &files));
    if (files.rlim_max < SUBSCRIBERS + 100) {
        skip();
    }
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    begin((gyre_broadcast_options){.on_message = publish});
    for (size_t i = 0; i < SUBSCRIBERS; i += 2) {
        int ends[2];
        require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        require_ok(gyre_conn_adopt(&subscribers[i], loop_at(0), ends[0], &(gyre_conn_options){0}));
        require_ok(
            gyre_conn_adopt(&subscribers[i + 1], loop_at(0), ends[1], &(gyre_conn_options){0}));
    }
    size_t sent = send_until_refused(0);
    assert_true(sent > (size_t)3 * BATCH);
    STEP_UNTIL(loop_at(0), hub.ears[0].taken > (size_t)3 * BATCH);
    gyre_group_free(hub.group);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_that_declines_holds_each_source_to_its_own_allowance),
        cmocka_unit_test(a_turn_takes_only_a_batch),
        cmocka_unit_test(a_loop_that_has_ended_holds_nobody_up),
        cmocka_unit_test(floods_from_every_loop_reach_all_in_one_order),
        cmocka_unit_test(a_batch_waits_until_the_output_of_the_last_has_been_sent),
        cmocka_unit_test(bad_calls_are_refused),
    };
    return RUN_SUITE(tests);
}
