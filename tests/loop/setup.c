/* Making a loop: options, the choice of backend, descriptors, and running out of things. */
#include "loop/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The linker routes the library's ring setup here. */
static int ring_error;

typedef int ring_setup_fn(unsigned, struct io_uring *, struct io_uring_params *);
ring_setup_fn real_ring_setup __asm__("__real_io_uring_queue_init_params");
ring_setup_fn staged_ring_setup __asm__("__wrap_io_uring_queue_init_params");

int staged_ring_setup(unsigned entries, struct io_uring *ring, struct io_uring_params *params) {
    return ring_error < 0 ? ring_error : real_ring_setup(entries, ring, params);
}

/* gyre_loop_new while GYRE_BACKEND is `name`, and ring setup fails with `error` unless that is 0.
 */
static int new_loop_under(gyre_loop **out, const char *name, int error, gyre_backend backend) {
    const char *current = getenv("GYRE_BACKEND");
    char *saved = strdup(current ? current : "");
    require(saved);
    require_ok(name ? setenv("GYRE_BACKEND", name, 1) : unsetenv("GYRE_BACKEND"));
    ring_error = error;
    int result = gyre_loop_new(out, &(gyre_loop_options){.backend = backend});
    ring_error = 0;
    require_ok(setenv("GYRE_BACKEND", saved, 1));
    free(saved);
    return result;
}

static void expect_to_serve(gyre_loop *loop) {
    struct line line;
    line_open(&line, loop, 0);
    line_send_byte(&line);
    STEP_UNTIL(loop, line.received == 1);
    require_ok(gyre_conn_write(line.conn, "y", 1));
    require_ok(gyre_call_after(NULL, loop, GYRE_MS(1), stop_call, NULL, NULL));
    require_ok(gyre_loop_run(loop));
    char reply;
    require(read(line.peer, &reply, 1) == 1 && reply == 'y');
    close(line.peer);
    STEP_UNTIL(loop, line.closes == 1);
}

static const bool is_32_bit = sizeof(void *) == 4;

/* What AUTO reports when setting up a ring would end in `error`. */
static int reason_given(int error) {
    return is_32_bit ? -EOPNOTSUPP : error;
}

static const int ring_errors[] = {-EPERM, -ENOSYS, -ENOMEM};

static void without_a_ring_auto_serves_on_epoll_and_says_why(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(ring_errors); i++) {
        gyre_loop *loop;
        require_ok(new_loop_under(&loop, NULL, ring_errors[i], GYRE_BACKEND_AUTO));
        assert_int_equal(gyre_loop_backend(loop), GYRE_BACKEND_EPOLL);
        assert_int_equal(gyre_loop_fallback_error(loop), reason_given(ring_errors[i]));
        expect_to_serve(loop);
        gyre_loop_free(loop);
    }
}

static void io_uring_asked_for_by_name_never_falls_back(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(ring_errors); i++) {
        gyre_loop *loop = NULL;
        int error = ring_errors[i];
        assert_int_equal(new_loop_under(&loop, "epoll", error, GYRE_BACKEND_IO_URING), error);
        assert_int_equal(new_loop_under(&loop, "io_uring", error, GYRE_BACKEND_AUTO), error);
        assert_null(loop);
    }
}

static void the_environment_overrides_auto_alone(void **state) {
    (void)state;
    static const struct {
        const char *name;
        gyre_backend option;
        int fallback_error;
    } cases[] = {
        {"epoll", GYRE_BACKEND_AUTO, 0},     {"EPOLL", GYRE_BACKEND_AUTO, 0},
        {"io_uring", GYRE_BACKEND_EPOLL, 0}, {"kqueue", GYRE_BACKEND_EPOLL, 0},
        {"auto", GYRE_BACKEND_AUTO, -EPERM}, {"", GYRE_BACKEND_AUTO, -EPERM},
    };
    gyre_loop *loop;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        require_ok(new_loop_under(&loop, cases[i].name, -EPERM, cases[i].option));
        assert_string_equal(gyre_backend_name(gyre_loop_backend(loop)), "epoll");
        int error = cases[i].fallback_error;
        assert_int_equal(gyre_loop_fallback_error(loop), error < 0 ? reason_given(error) : 0);
        gyre_loop_free(loop);
    }
    assert_int_equal(new_loop_under(&loop, "kqueue", 0, GYRE_BACKEND_AUTO), -EINVAL);
}

static void auto_prefers_io_uring_except_on_32_bits(void **state) {
    (void)state;
    gyre_loop *loop = NULL;
    if (!is_32_bit && io_uring_is_denied()) {
        skip();
    }
    require_ok(new_loop_under(&loop, NULL, 0, GYRE_BACKEND_AUTO));
    assert_int_equal(gyre_loop_backend(loop),
                     is_32_bit ? GYRE_BACKEND_EPOLL : GYRE_BACKEND_IO_URING);
    assert_int_equal(gyre_loop_fallback_error(loop), reason_given(0));
    gyre_loop_free(loop);
}

static void options_out_of_range_are_refused(void **state) {
    (void)state;
    static const gyre_loop_options bad[] = {
        {.backend = (gyre_backend)3},
        {.clock = (gyre_clock)3},
        {.tick = -1},
        {.tick = GYRE_US(10) - 1},
        {.tick = GYRE_SEC(1) + 1},
        {.job_threads = 1025},
        {.receive_buffers = 3},
        {.receive_buffers = 65536},
        {.ring_entries = 3},
        {.receive_buffer_size = (1 << 20) + 1},
        {.ring_entries = 8193},
    };
    gyre_loop *loop = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(gyre_loop_new(&loop, &bad[i]), -EINVAL);
    }
    assert_int_equal(gyre_loop_new(NULL, NULL), -EINVAL);
    assert_null(loop);
}

static void options_at_their_limits_work(void **state) {
    (void)state;
    static const gyre_loop_options extremes[] = {
        {.tick = GYRE_US(10), .ring_entries = 4, .receive_buffers = 1, .receive_buffer_size = 1},
        {.job_threads = 1024, .ring_entries = 8192, .receive_buffer_size = 1 << 20},
        {.receive_buffers = 32768, .receive_buffer_size = 16, .ring_entries = 5},
    };
    for (size_t i = 0; i < COUNT_OF(extremes); i++) {
        gyre_loop *loop = new_loop_with(extremes[i]);
        expect_to_serve(loop);
        gyre_loop_free(loop);
    }
}

static size_t count_inheritable_fds(void) {
    size_t count = 0;
    for (int fd = 0; fd < 256; fd++) {
        int flags = fcntl(fd, F_GETFD);
        count += flags >= 0 && !(flags & FD_CLOEXEC);
    }
    return count;
}

static void stop_on_open(gyre_conn *conn) {
    gyre_loop_stop(gyre_conn_context(conn));
}

static void every_descriptor_is_close_on_exec(void **state) {
    (void)state;
    size_t before = count_inheritable_fds();
    for (int embedded = 0; embedded <= 1; embedded++) {
        gyre_loop *loop = new_loop_with((gyre_loop_options){.embedded = embedded});
        gyre_conn_options options = {.on_open = stop_on_open, .context = loop};
        gyre_listener *listener;
        require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
        char address[GYRE_ADDRESS_TEXT_SIZE];
        gyre_address_format(address, gyre_listener_address(listener));
        require_ok(gyre_connect(NULL, loop, address, &(gyre_conn_options){0}));
        require_ok(gyre_loop_run(loop));
        assert_int_equal(stats_of(loop).connections, 2);
        assert_int_equal(count_inheritable_fds(), before);
        gyre_loop_free(loop);
    }
}

static void running_out_of_descriptors_at_any_point_leaves_nothing_behind(void **state) {
    (void)state;
    struct rlimit usual;
    require_ok(getrlimit(RLIMIT_NOFILE, &usual));
    size_t before = count_open_fds();
    gyre_loop *loop = NULL;
    for (struct rlimit low = {1, usual.rlim_max}; !loop; low.rlim_cur++) {
        require_ok(setrlimit(RLIMIT_NOFILE, &low));
        int error = gyre_loop_new(&loop, NULL);
        require_ok(setrlimit(RLIMIT_NOFILE, &usual));
        require(loop ? error == 0 : error == -EMFILE && count_open_fds() == before);
    }
    expect_to_serve(loop);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_ring_auto_serves_on_epoll_and_says_why),
        cmocka_unit_test(io_uring_asked_for_by_name_never_falls_back),
        cmocka_unit_test(the_environment_overrides_auto_alone),
        cmocka_unit_test(auto_prefers_io_uring_except_on_32_bits),
        cmocka_unit_test(options_out_of_range_are_refused),
        cmocka_unit_test(options_at_their_limits_work),
        cmocka_unit_test(every_descriptor_is_close_on_exec),
        cmocka_unit_test(running_out_of_descriptors_at_any_point_leaves_nothing_behind),
    };
    return RUN_SUITE(tests);
}
