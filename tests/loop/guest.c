/* The loop as a guest in its process: forks, standard streams, and how it looks when idle. */
#include "faults/ring_entry.h"
#include "loop/backend/uring.h"
#include "loop/loop.h"
#include "loop/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Forks ---- */

/* The child ends with what `act` returns, negated. */
static int in_child(int (*act)(gyre_loop *loop), gyre_loop *loop) {
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(-act(loop));
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return -WEXITSTATUS(status);
}

static size_t echo_and_stop(gyre_conn *conn, const void *bytes, size_t len) {
    require_ok(gyre_conn_write(conn, bytes, len));
    gyre_loop_stop(gyre_conn_loop(conn));
    return len;
}

static gyre_listener *listen_for_ping(gyre_loop *loop) {
    gyre_listener *listener;
    gyre_conn_options options = {.on_data = echo_and_stop};
    require_ok(gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL));
    return listener;
}

static int send_ping(const gyre_listener *listener) {
    const gyre_address *address = gyre_listener_address(listener);
    int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require_ok(connect(client, (const struct sockaddr *)&address->storage, address->length));
    require(write(client, "!", 1) == 1);
    return client;
}

static void expect_echo(int client) {
    char reply;
    require(read(client, &reply, 1) == 1 && reply == '!');
    close(client);
}

static int serve_in_child_then_try_here(gyre_loop *unused) {
    (void)unused;
    for (int embedded = 0; embedded <= 1; embedded++) {
        gyre_loop *loop = new_loop_with((gyre_loop_options){.embedded = embedded});
        int client = send_ping(listen_for_ping(loop));
        require_ok(in_child(gyre_loop_run, loop));
        expect_echo(client);
        require(in_child(gyre_loop_run, loop) == -EPERM && gyre_loop_run(loop) == -EPERM);
    }
    return 0;
}

/* All in a child, since the copy that is left over cannot be freed. */
static void the_first_process_to_run_a_loop_gets_it(void **state) {
    (void)state;
    assert_int_equal(in_child(serve_in_child_then_try_here, NULL), 0);
}

static int run_and_free(gyre_loop *loop) {
    int error = gyre_loop_run(loop);
    gyre_loop_free(loop);
    return error;
}

static void a_child_cannot_harm_a_loop_that_is_in_use(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    gyre_listener *listener = listen_for_ping(loop);
    for (int round = 0; round < 3; round++) {
        int client = send_ping(listener);
        require_ok(gyre_loop_run(loop));
        expect_echo(client);
        assert_int_equal(in_child(run_and_free, loop), -EPERM);
    }
    gyre_loop_free(loop);
}

static void do_nothing(void *data) {
    (void)data;
}

static void count_job(gyre_loop *loop, void *counter, int error) {
    require_ok(error);
    count_call(loop, counter);
}

static void a_child_refuses_a_loop_whose_job_threads_stayed_behind(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    size_t done = 0;
    require_ok(gyre_job_start(NULL, loop, do_nothing, count_job, &done));
    assert_int_equal(in_child(gyre_loop_run, loop), -EPERM);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(done, 1);
    gyre_loop_free(loop);
}

/* ---- Standard streams ---- */

static void close_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        close(fd);
    }
}

static int serve_without_standard_streams(gyre_loop *unused) {
    (void)unused;
    close_standard_streams();
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    int low = send_ping(listen_for_ping(loop));
    int client = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
    require_ok(gyre_loop_run(loop));
    expect_echo(client);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) >= 0) {
            return -EEXIST;
        }
    }
    return 0;
}

static void no_descriptor_takes_the_place_of_a_closed_standard_stream(void **state) {
    (void)state;
    assert_int_equal(in_child(serve_without_standard_streams, NULL), 0);
}

/* ---- Idling ---- */

static unsigned last_wait_flags;

int wrapped_enter(unsigned fd, unsigned count, unsigned awaited, unsigned flags, void *argument,
                  size_t size) {
    last_wait_flags = awaited > 0 ? flags : last_wait_flags;
    return real_enter(fd, count, awaited, flags, argument, size);
}

/* Returns the loop's ring, or NULL on epoll. */
static struct io_uring *expect_to_sleep(gyre_loop *loop) {
    uint64_t wakeups = stats_of(loop).wakeups;
    STEP_UNTIL(loop, stats_of(loop).wakeups > wakeups);
    bool has_ring = gyre_loop_backend(loop) == GYRE_BACKEND_IO_URING;
    return has_ring ? &gyre__uring_of(loop->backend)->ring.io : NULL;
}

/* The kernel's own count is for the whole machine, so this looks at what the kernel is told. */
static void an_idle_loop_is_not_counted_as_waiting_for_a_disk(void **state) {
    (void)state;
    const unsigned feature_no_iowait = 1U << 17;
    const unsigned enter_no_iowait = 1U << 7;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    const struct io_uring *ring = expect_to_sleep(loop);
    bool is_possible = ring && ring->features & feature_no_iowait;
    assert_int_equal(last_wait_flags & enter_no_iowait, is_possible ? enter_no_iowait : 0);
    gyre_loop_free(loop);
}

static void a_stale_wake_up_flag_does_not_keep_the_loop_awake(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_MONOTONIC);
    const struct io_uring *ring = expect_to_sleep(loop);
    if (ring) {
        *ring->sq.kflags |= IORING_SQ_TASKRUN;
    }
    expect_to_sleep(loop);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_process_to_run_a_loop_gets_it),
        cmocka_unit_test(a_child_cannot_harm_a_loop_that_is_in_use),
        cmocka_unit_test(a_child_refuses_a_loop_whose_job_threads_stayed_behind),
        cmocka_unit_test(no_descriptor_takes_the_place_of_a_closed_standard_stream),
        cmocka_unit_test(an_idle_loop_is_not_counted_as_waiting_for_a_disk),
        cmocka_unit_test(a_stale_wake_up_flag_does_not_keep_the_loop_awake),
    };
    return RUN_SUITE(tests);
}
