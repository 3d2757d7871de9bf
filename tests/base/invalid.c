/* gyre_strerror names the option that was refused, and never gives an old sentence. */
#include "support/suite.h"

#include <errno.h>
#include <gyre/wheel.h>
#include <pthread.h>
#include <string.h>

#define LOOPBACK "127.0.0.1:0"

static const gyre_conn_options plain;

static void expect_about(const char *option, int error) {
    assert_int_equal(error, -EINVAL);
    const char *sentence = gyre_strerror(error);
    if (strncmp(sentence, option, strlen(option)) != 0) {
        fail_msg("'%s' does not begin with %s", sentence, option);
    }
}

/* Sets one field of the options, which `call` takes as `options`. */
#define EXPECT_REFUSED(type, field, value, call)                                                   \
    do {                                                                                           \
        type options = {.field = (value)};                                                         \
        expect_about(#field " ", call);                                                            \
    } while (false)

static void nothing(gyre_tasks *tasks, const char *id, void *data) {
    (void)tasks, (void)id, (void)data;
}

static void every_kind_of_options_names_the_one_at_fault(void **state) {
    (void)state;
    gyre_loop *loop;
    gyre_group *group;
    gyre_wheel *wheel;
    gyre_cache *cache;
    gyre_tasks *tasks;
    gyre_broadcast *broadcast;
    EXPECT_REFUSED(gyre_loop_options, tick, 1, gyre_loop_new(&loop, &options));
    EXPECT_REFUSED(gyre_loop_options, receive_buffers, 3, gyre_group_new(&group, 2, &options));
    EXPECT_REFUSED(gyre_wheel_options, now, -1, gyre_wheel_new(&wheel, &options));

    require_ok(gyre_group_new(&group, 1, NULL));
    EXPECT_REFUSED(gyre_broadcast_options, on_message, NULL,
                   gyre_broadcast_new(&broadcast, group, &options));
    gyre_group_free(group);

    loop = new_loop(GYRE_CLOCK_VIRTUAL);
    EXPECT_REFUSED(gyre_conn_options, low_mark, 1 << 19,
                   gyre_listen(NULL, loop, LOOPBACK, &options, NULL));
    EXPECT_REFUSED(gyre_conn_options, high_mark, 1 << 30,
                   gyre_connect(NULL, loop, "127.0.0.1:1", &options));
    EXPECT_REFUSED(gyre_listen_options, backlog, -1,
                   gyre_listen(NULL, loop, LOOPBACK, &plain, &options));
    EXPECT_REFUSED(gyre_listen_options, mode, 0600,
                   gyre_listen(NULL, loop, LOOPBACK, &plain, &options));
    EXPECT_REFUSED(gyre_udp_options, max_datagram, 1 << 20,
                   gyre_udp_open(NULL, loop, LOOPBACK, &options));
    EXPECT_REFUSED(gyre_spawn_options, arguments, NULL, gyre_spawn(NULL, loop, &options));
    EXPECT_REFUSED(gyre_cache_options, jitter, 2, gyre_cache_new(&cache, loop, &options));
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    expect_about("period ",
                 gyre_task_add(tasks, "id", &(gyre_task_options){.fn = nothing, .period = -1}));
    gyre_loop_free(loop);
}

static int refuse_a_tick(void) {
    gyre_loop *loop;
    return gyre_loop_new(&loop, &(gyre_loop_options){.tick = 1});
}

static void the_sentence_outlasts_cleaning_up(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    require_ok(gyre_listen(NULL, loop, LOOPBACK, &plain, NULL));
    int error = refuse_a_tick();
    gyre_loop_free(loop);
    expect_about("tick ", error);
}

static void a_later_error_never_gets_an_earlier_sentence(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_udp *udp;
    require_ok(gyre_udp_open(&udp, loop, LOOPBACK, NULL));

    expect_about("tick ", refuse_a_tick());
    assert_string_equal(gyre_strerror(-ENOENT), strerror(ENOENT));
    expect_about("fn ", gyre_loop_post(loop, NULL, NULL));

    gyre_address truncated = *gyre_udp_address(udp);
    truncated.length = 3; /* the kernel refuses this one */
    expect_about(strerror(EINVAL), gyre_udp_send(udp, &truncated, "", 0));

    expect_about("tick ", refuse_a_tick());
    require_ok(gyre_loop_step(loop, 0));
    expect_about(strerror(EINVAL), -EINVAL);
    gyre_loop_free(loop);
}

static void *refuse_a_wheel(void *data) {
    (void)data;
    (void)gyre_wheel_new(NULL, NULL);
    return NULL;
}

static void each_thread_has_its_own_sentence(void **state) {
    (void)state;
    int error = refuse_a_tick();
    join_thread(start_thread(refuse_a_wheel, NULL));
    expect_about("tick ", error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_options_names_the_one_at_fault),
        cmocka_unit_test(the_sentence_outlasts_cleaning_up),
        cmocka_unit_test(a_later_error_never_gets_an_earlier_sentence),
        cmocka_unit_test(each_thread_has_its_own_sentence),
    };
    return RUN_SUITE(tests);
}
