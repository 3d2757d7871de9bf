/* An option from a later release is refused by every call that takes options, whether it lies in a
 * struct's padding or past its end. */
#include "support/suite.h"

#include <errno.h>
#include <gyre/wheel.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1:0"

/* `call` uses `options` and `size`. */
#define REFUSES_BYTES(type, from, count, call)                                                     \
    for (size_t at = (from); at < (from) + (count); at++) {                                        \
        type both[2];                                                                              \
        memset(both, 0, sizeof both);                                                              \
        ((unsigned char *)both)[at] = 1;                                                           \
        const type *options = both;                                                                \
        size_t size = at < sizeof(type) ? sizeof(type) : sizeof both;                              \
        assert_int_equal(call, -E2BIG);                                                            \
    }

#define REFUSES_MORE(type, call) REFUSES_BYTES(type, sizeof(type), sizeof(type), call)
#define REFUSES_PADDING_AND_MORE(type, call)                                                       \
    REFUSES_BYTES(type, offsetof(type, padding), sizeof(type){0}.padding, call)                    \
    REFUSES_MORE(type, call)

static const gyre_conn_options plain;

static void loops_and_wheels_refuse_unknown_options(void **state) {
    (void)state;
    gyre_loop *loop;
    gyre_group *group;
    gyre_wheel *wheel;
    REFUSES_PADDING_AND_MORE(gyre_loop_options, gyre_loop_new_sized(&loop, options, size))
    REFUSES_PADDING_AND_MORE(gyre_loop_options, gyre_group_new_sized(&group, 1, options, size))
    REFUSES_MORE(gyre_wheel_options, gyre_wheel_new_sized(&wheel, options, size))
}

static void connections_refuse_unknown_options(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, LOOPBACK, &plain, NULL));
    char address[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(address, gyre_listener_address(listener));
    int ends[2];
    require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    gyre_conn *conn;
    REFUSES_PADDING_AND_MORE(gyre_conn_options,
                             gyre_connect_sized(&conn, loop, address, options, size))
    REFUSES_PADDING_AND_MORE(gyre_conn_options,
                             gyre_conn_adopt_sized(&conn, loop, ends[0], options, size))
    require_ok(gyre_conn_adopt(&conn, loop, ends[0], &plain));
    REFUSES_PADDING_AND_MORE(gyre_conn_options, gyre_conn_set_options_sized(conn, options, size))
    gyre_loop_free(loop);
    close(ends[1]);
}

static void listeners_and_udp_refuse_unknown_options(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_group *group;
    require_ok(gyre_group_new(&group, 1, NULL));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    REFUSES_PADDING_AND_MORE(gyre_conn_options,
                             gyre_listen_sized(NULL, loop, LOOPBACK, options, size, NULL, 0))
    REFUSES_PADDING_AND_MORE(gyre_listen_options, gyre_listen_sized(NULL, loop, LOOPBACK, &plain,
                                                                    sizeof plain, options, size))
    REFUSES_PADDING_AND_MORE(gyre_conn_options,
                             gyre_listener_adopt_sized(NULL, loop, fd, options, size, NULL, 0))
    REFUSES_PADDING_AND_MORE(
        gyre_listen_options,
        gyre_listener_adopt_sized(NULL, loop, fd, &plain, sizeof plain, options, size))
    REFUSES_PADDING_AND_MORE(gyre_conn_options,
                             gyre_group_listen_sized(NULL, group, LOOPBACK, options, size, NULL, 0))
    REFUSES_PADDING_AND_MORE(
        gyre_listen_options,
        gyre_group_listen_sized(NULL, group, LOOPBACK, &plain, sizeof plain, options, size))
    REFUSES_PADDING_AND_MORE(gyre_udp_options,
                             gyre_udp_open_sized(NULL, loop, LOOPBACK, options, size))
    REFUSES_BYTES(gyre_udp_options, offsetof(gyre_udp_options, more_padding),
                  sizeof(gyre_udp_options){0}.more_padding,
                  gyre_udp_open_sized(NULL, loop, LOOPBACK, options, size))
    close(fd);
    gyre_group_free(group);
    gyre_loop_free(loop);
}

static void tasks_and_caches_refuse_unknown_options(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_tasks *tasks;
    gyre_cache *cache;
    REFUSES_MORE(gyre_cache_options, gyre_cache_new_sized(&cache, loop, options, size))
    REFUSES_MORE(gyre_tasks_options, gyre_tasks_new_sized(&tasks, loop, options, size))
    require_ok(gyre_tasks_new(&tasks, loop, NULL));
    REFUSES_PADDING_AND_MORE(gyre_task_options, gyre_task_add_sized(tasks, "id", options, size))
    REFUSES_PADDING_AND_MORE(gyre_task_options, gyre_task_set_sized(tasks, "id", options, size))
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_and_wheels_refuse_unknown_options),
        cmocka_unit_test(connections_refuse_unknown_options),
        cmocka_unit_test(listeners_and_udp_refuse_unknown_options),
        cmocka_unit_test(tasks_and_caches_refuse_unknown_options),
    };
    return RUN_SUITE(tests);
}
