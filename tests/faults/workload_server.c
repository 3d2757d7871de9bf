/* The workloads for listeners and groups. */
#include "workload.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void opened(gyre_conn *conn) {
    ledger.owed++;
    gyre_conn_abort(conn);
}

static void closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn, (void)reason, (void)error;
    ledger.owed--;
}

static void drained(gyre_listener *listener, void *context) {
    (void)context;
    ledger.owed--;
    gyre_listener_close(listener);
}

static const gyre_conn_options server = {.on_open = opened, .on_close = closed};

static void leave_in_backlog(const gyre_address *address) {
    int fd = socket(address->storage.ss_family, SOCK_STREAM, 0);
    if (succeeds(fd < 0 ? -errno : 0)) {
        require_ok(connect(fd, (const struct sockaddr *)&address->storage, address->length));
        require_ok(close(fd));
    }
}

void use_a_drain(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    gyre_listener *listener;
    gyre_listen_options options = {.on_drained = drained, .all_addresses = true};
    if (promises(1, gyre_listen(&listener, loop, "localhost:0", &server, &options))) {
        leave_in_backlog(gyre_listener_address(listener));
        leave_in_backlog(gyre_listener_address(listener));
        gyre_handover *handover = NULL;
        succeeds(gyre_listener_hand_over(&handover, listener));
        gyre_handover_end(handover, false);
        gyre_listener_drain(listener, GYRE_SEC(1));
        require_ok(gyre_loop_advance(loop, GYRE_SEC(2)));
    }
    gyre_loop_free(loop);
}

/* Announces a socket of any number as the last that a supervisor has passed. */
static int activate_socket(void) {
    gyre_address address;
    require_ok(gyre_address_parse(&address, "127.0.0.1:0"));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (succeeds(fd < 0 ? -errno : 0)) {
        require_ok(bind(fd, (const struct sockaddr *)&address.storage, address.length));
        require_ok(listen(fd, 1));
        static char pid[32];
        static char count[32];
        (void)snprintf(pid, sizeof pid, "LISTEN_PID=%d", (int)getpid());
        (void)snprintf(count, sizeof count, "LISTEN_FDS=%d", fd - 2);
        require(putenv(pid) == 0 && putenv(count) == 0);
    }
    return fd;
}

void use_hand_overs(void) {
    gyre_group *group;
    if (!succeeds(gyre_group_new(&group, 2, NULL))) {
        return;
    }
    int fd = activate_socket();
    if (fd >= 0 && !succeeds(gyre_group_listen(NULL, group, "127.0.0.1:0", &server,
                                               &(gyre_listen_options){.inherit = "*"}))) {
        assert_int_equal(fcntl(fd, F_GETFD), 0);
        require_ok(close(fd));
    }
    gyre_handover *handover = NULL;
    succeeds(gyre_group_hand_over(&handover, group));
    succeeds(gyre_group_listen(NULL, group, "127.0.0.1:0", &server, NULL));
    size_t before = handover ? handover->fd_count : 0;
    if (!succeeds(gyre_group_hand_over(&handover, group))) {
        assert_int_equal(handover ? handover->fd_count : 0, before);
    }
    gyre_group_free(group);
    gyre_handover_end(handover, true);
}

static bool take(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t tag) {
    (void)loop, (void)context, (void)bytes, (void)tag;
    ledger.owed--;
    return true;
}

void use_a_broadcast(void) {
    gyre_group *group;
    if (!succeeds(gyre_group_new(&group, 2, NULL))) {
        return;
    }
    gyre_loop *loop = gyre_group_loop(group, 0);
    gyre_broadcast *broadcast;
    gyre_bytes *bytes = NULL;
    if (succeeds(
            gyre_broadcast_new(&broadcast, group, &(gyre_broadcast_options){.on_message = take})) &&
        succeeds(gyre_bytes_new(&bytes, "news", 4)) &&
        promises(1, gyre_broadcast_send(broadcast, loop, bytes, 0)) &&
        !succeeds(gyre_loop_step(loop, 0))) {
        ledger.owed--;
    }
    gyre_bytes_release(bytes);
    gyre_group_free(group);
}

static void restart_ended(gyre_loop *loop, const gyre_exit *failure, void *has_ended) {
    (void)loop;
    require(failure);
    ledger.owed--;
    *(bool *)has_ended = true;
}

/* The successor exits without a word. */
void use_a_restart(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    bool has_ended = false;
    const gyre_restart_options options = {.arguments = (char *[]){"true", NULL},
                                          .program = "true",
                                          .on_done = restart_ended,
                                          .context = &has_ended};
    if (succeeds(gyre_listen(NULL, loop, "127.0.0.1:0", &server, NULL)) &&
        promises(1, gyre_restart(loop, &options))) {
        STEP_UNTIL(loop, gyre_loop_advance(loop, GYRE_MS(100)) < 0 || has_ended);
    }
    gyre_loop_free(loop);
}
