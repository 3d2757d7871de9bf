#include "io/net/udp_set.h"
#include "net/fixture.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    LARGEST_IPV4_PAYLOAD = 65507
};

struct inbox {
    size_t count, rooms;
    gyre_datagram last;
    char bytes[LARGEST_IPV4_PAYLOAD + 1]; /* as a string */
    gyre_udp *victim;                     /* closed at the first datagram */
    gyre_udp *reopened;
};

static void keep(gyre_udp *udp, const gyre_datagram *datagram) {
    struct inbox *inbox = gyre_udp_context(udp);
    inbox->count++;
    inbox->last = *datagram;
    memcpy(inbox->bytes, datagram->bytes, datagram->len);
    inbox->bytes[datagram->len] = '\0';
    gyre_udp_close(inbox->victim);
    inbox->victim = NULL;
}

static void echo(gyre_udp *udp, const gyre_datagram *datagram) {
    require_ok(gyre_udp_send(udp, &datagram->peer, datagram->bytes, datagram->len));
}

static gyre_udp *open_with(gyre_loop *loop, const char *address, gyre_udp_options options) {
    gyre_udp *udp;
    require_ok(gyre_udp_open(&udp, loop, address, &options));
    return udp;
}

static gyre_udp *open_inbox(gyre_loop *loop, const char *address, struct inbox *inbox) {
    return open_with(loop, address, (gyre_udp_options){.on_datagram = keep, .context = inbox});
}

static void send_to(gyre_udp *from, const gyre_udp *to, const char *text) {
    require_ok(gyre_udp_send(from, gyre_udp_address(to), text, strlen(text)));
}

static void check_echo(const char *server_address, const char *client_address) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *server = open_with(loop, server_address, (gyre_udp_options){.on_datagram = echo});
    send_to(open_inbox(loop, client_address, &inbox), server, "ping");
    STEP_UNTIL(loop, inbox.count == 1);
    assert_string_equal(inbox.bytes, "ping");
    assert_int_equal(inbox.last.full_len, 4);
    struct text peer = text_of(&inbox.last.peer);
    struct text expected = text_of(gyre_udp_address(server));
    assert_string_equal(peer.text, expected.text);
    gyre_loop_free(loop);
}

static void replies_reach_the_peer_over_ipv4(void **state) {
    (void)state;
    check_echo("127.0.0.1:0", "127.0.0.1:0");
    check_echo("localhost:0", "localhost:0");
}

static void replies_reach_the_peer_over_ipv6(void **state) {
    (void)state;
    need_ipv6();
    check_echo("[::1]:0", "[::1]:0");
}

static void replies_reach_the_peer_over_unix_sockets(void **state) {
    (void)state;
    struct text path = fresh_path();
    struct text name = fresh_abstract_name();
    check_echo(path.text, name.text);
    assert_false(file_exists(&path));
}

static void every_interface_sends_to_and_hears_from_ipv4(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *server = open_with(loop, "127.0.0.1:0", (gyre_udp_options){.on_datagram = echo});
    send_to(open_inbox(loop, ":0", &inbox), server, "ping");
    STEP_UNTIL(loop, inbox.count == 1);
    struct text peer = text_of(&inbox.last.peer);
    struct text expected = text_of(gyre_udp_address(server));
    assert_string_equal(peer.text, expected.text);
    gyre_loop_free(loop);
}

static void a_nameless_unix_sender_has_a_unix_address(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    struct text name = fresh_abstract_name();
    const gyre_address *to = gyre_udp_address(open_inbox(loop, name.text, &inbox));
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_int_equal(sendto(fd, "x", 1, 0, (const struct sockaddr *)&to->storage, to->length), 1);
    STEP_UNTIL(loop, inbox.count == 1);
    struct text peer = text_of(&inbox.last.peer);
    assert_string_equal(peer.text, "unix:");
    close(fd);
    gyre_loop_free(loop);
}

static void an_empty_datagram_is_delivered_and_ends_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *udp = open_inbox(loop, "127.0.0.1:0", &inbox);
    require_ok(gyre_udp_send(udp, gyre_udp_address(udp), NULL, 0));
    STEP_UNTIL(loop, inbox.count == 1);
    assert_int_equal(inbox.last.len, 0);
    assert_int_equal(inbox.last.full_len, 0);
    send_to(udp, udp, "more");
    STEP_UNTIL(loop, inbox.count == 2);
    assert_string_equal(inbox.bytes, "more");
    gyre_loop_free(loop);
}

static void a_long_datagram_is_truncated_and_says_so(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep, .context = &inbox, .max_datagram = 4};
    gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
    send_to(udp, udp, "abcdefg");
    STEP_UNTIL(loop, inbox.count == 1);
    assert_string_equal(inbox.bytes, "abcd");
    assert_int_equal(inbox.last.full_len, 7);
    send_to(udp, udp, "wxyz");
    STEP_UNTIL(loop, inbox.count == 2);
    assert_string_equal(inbox.bytes, "wxyz");
    assert_int_equal(inbox.last.full_len, 4);
    gyre_loop_free(loop);
}

static void the_largest_datagram_arrives_and_a_larger_is_refused(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *udp = open_inbox(loop, "127.0.0.1:0", &inbox);
    static char bytes[LARGEST_IPV4_PAYLOAD + 1];
    memset(bytes, 'x', sizeof bytes);
    assert_int_equal(gyre_udp_send(udp, gyre_udp_address(udp), bytes, sizeof bytes), -EMSGSIZE);
    require_ok(gyre_udp_send(udp, gyre_udp_address(udp), bytes, LARGEST_IPV4_PAYLOAD));
    STEP_UNTIL(loop, inbox.count == 1);
    assert_int_equal(inbox.last.len, LARGEST_IPV4_PAYLOAD);
    assert_memory_equal(inbox.bytes, bytes, LARGEST_IPV4_PAYLOAD);
    gyre_loop_free(loop);
}

static void a_send_without_room_is_refused_and_loses_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    struct text names[] = {fresh_abstract_name(), fresh_abstract_name()};
    gyre_udp *receiver = open_inbox(loop, names[0].text, &inbox);
    gyre_udp *sender = open_with(loop, names[1].text, (gyre_udp_options){0});
    size_t sent = 0;
    int error;
    while ((error = gyre_udp_send(sender, gyre_udp_address(receiver), "x", 1)) == 0) {
        require(++sent < 1000000);
    }
    assert_int_equal(error, -ENOBUFS);
    STEP_UNTIL(loop, inbox.count == sent);
    send_to(sender, receiver, "again");
    STEP_UNTIL(loop, inbox.count == sent + 1);
    gyre_loop_free(loop);
}

static void keep_and_echo(gyre_udp *udp, const gyre_datagram *datagram) {
    keep(udp, datagram);
    echo(udp, datagram);
}

static void an_endless_flood_lets_each_turn_end(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep_and_echo, .context = &inbox};
    gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
    send_to(udp, udp, "round and round");
    while (inbox.count < 2000) {
        size_t before = inbox.count;
        STEP_UNTIL(loop, inbox.count > before);
        assert_in_range(inbox.count - before, 1, 1024);
    }
    gyre_loop_free(loop);
}

static void a_refusal_by_a_connected_peer_ends_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *udp = open_inbox(loop, "127.0.0.1:0", &inbox);
    gyre_udp *peer = open_with(loop, "127.0.0.1:0", (gyre_udp_options){0});
    const gyre_address *to = gyre_udp_address(peer);
    const struct sockaddr *peer_name = (const struct sockaddr *)&to->storage;
    require_ok(connect(gyre_udp_fd(udp), peer_name, to->length));
    require_ok(connect(gyre_udp_fd(peer), peer_name, to->length)); /* so it refuses all others */
    send_to(udp, peer, "refused");
    send_to(peer, udp, "heard");
    STEP_UNTIL(loop, inbox.count == 1);
    assert_string_equal(inbox.bytes, "heard");
    gyre_loop_free(loop);
}

static void closing_in_its_own_callback_drops_what_waits(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    inbox.victim = open_inbox(loop, "127.0.0.1:0", &inbox);
    send_to(inbox.victim, inbox.victim, "first");
    send_to(inbox.victim, inbox.victim, "second");
    assert_true(gyre_loop_alive(loop));
    require_ok(gyre_loop_run(loop));
    assert_int_equal(inbox.count, 1);
    gyre_loop_free(loop);
}

static void closing_a_ready_neighbour_silences_it(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inboxes[2] = {0};
    inboxes[1].victim = open_inbox(loop, "127.0.0.1:0", &inboxes[0]);
    inboxes[0].victim = open_inbox(loop, "127.0.0.1:0", &inboxes[1]);
    serve(loop);
    send_to(inboxes[0].victim, inboxes[1].victim, "one");
    send_to(inboxes[1].victim, inboxes[0].victim, "other");
    STEP_UNTIL(loop, inboxes[0].count + inboxes[1].count > 0);
    serve(loop);
    assert_int_equal(inboxes[0].count + inboxes[1].count, 1);
    gyre_loop_free(loop);
}

static void reopen(gyre_udp *udp, const gyre_datagram *datagram) {
    gyre_loop *loop = gyre_udp_loop(udp);
    struct inbox *inbox = gyre_udp_context(udp);
    gyre_udp_close(udp);
    inbox->reopened = open_inbox(loop, text_of(&datagram->peer).text, inbox);
    send_to(inbox->reopened, inbox->reopened, "again");
}

static void check_rebinding(const char *first) {
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp *udp = open_inbox(loop, first, &inbox);
    struct text address = text_of(gyre_udp_address(udp));
    serve(loop);
    gyre_udp_close(udp);
    close(bound_socket(address.text, SOCK_DGRAM));
    udp =
        open_with(loop, address.text, (gyre_udp_options){.on_datagram = reopen, .context = &inbox});
    send_to(udp, udp, "reload");
    STEP_UNTIL(loop, inbox.count == 1);
    assert_string_equal(inbox.bytes, "again");
    gyre_udp_close(inbox.reopened);
    require_ok(gyre_loop_step(loop, 0));
    assert_false(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static void a_closed_address_binds_again_at_once(void **state) {
    (void)state;
    check_rebinding("127.0.0.1:0");
    check_rebinding(fresh_abstract_name().text);
}

static void say_goodbye_and_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason, (void)error;
    struct inbox *inbox = gyre_conn_context(conn);
    send_to(inbox->victim, inbox->victim, "goodbye");
    gyre_udp_close(inbox->victim);
    inbox->victim = NULL;
    assert_int_equal(gyre_udp_open(NULL, gyre_conn_loop(conn), "127.0.0.1:0", NULL), -ECANCELED);
}

static void callbacks_can_send_and_close_while_the_loop_is_freed(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    inbox.victim = open_inbox(loop, "127.0.0.1:0", &inbox);
    int pair[2];
    require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    gyre_conn_options conn = {.on_close = say_goodbye_and_close, .context = &inbox};
    require_ok(gyre_conn_adopt(NULL, loop, pair[0], &conn));
    serve(loop);
    gyre_loop_free(loop);
    assert_null(inbox.victim);
    assert_int_equal(inbox.count, 0);
    close(pair[1]);
}

static void only_reuse_port_shares_an_address(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_udp_options sharing = {.reuse_port = true};
    struct text sole =
        text_of(gyre_udp_address(open_with(loop, "127.0.0.1:0", (gyre_udp_options){0})));
    assert_int_equal(gyre_udp_open(NULL, loop, sole.text, NULL), -EADDRINUSE);
    assert_int_equal(gyre_udp_open(NULL, loop, sole.text, &sharing), -EADDRINUSE);
    struct text shared = text_of(gyre_udp_address(open_with(loop, "127.0.0.1:0", sharing)));
    require_ok(gyre_udp_open(NULL, loop, shared.text, &sharing));
    gyre_loop_free(loop);
}

static void bad_calls_change_nothing(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_udp *udp = NULL;
    struct text path = fresh_path();
    gyre_udp_options too_large = {.max_datagram = 64 * 1024 + 1};
    gyre_udp_options sharing = {.reuse_port = true};
    assert_int_equal(gyre_udp_open(&udp, loop, "127.0.0.1:0", &too_large), -EINVAL);
    assert_int_equal(gyre_udp_open(&udp, loop, path.text, &sharing), -EINVAL);
    assert_int_equal(gyre_udp_open(&udp, loop, "127.0.0.1:65536", NULL), -ERANGE);
    assert_int_equal(gyre_udp_open(&udp, loop, NULL, NULL), -EINVAL);
    assert_null(udp);
    assert_false(file_exists(&path));
    assert_false(gyre_loop_alive(loop));
    gyre_udp_close(NULL);

    require_ok(gyre_udp_open(&udp, loop, "127.0.0.1:0", NULL));
    assert_int_equal(gyre_udp_send(udp, NULL, "x", 1), -EINVAL);
    assert_ptr_equal(gyre_udp_loop(udp), loop);
    assert_true(is_taken_over(gyre_udp_fd(udp)));
    gyre_loop_free(loop);
}

static bool epoll_is_full;
static int send_error;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __real_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event);
int __wrap_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event);

int __wrap_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event) {
    if (epoll_is_full && operation == EPOLL_CTL_ADD) {
        errno = ENOSPC;
        return -1;
    }
    return __real_epoll_ctl(epoll_fd, operation, fd, event);
}

__typeof__(sendmsg) __real_sendmsg, __wrap_sendmsg;

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags) {
    errno = send_error;
    return send_error ? -1 : __real_sendmsg(fd, message, flags);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void datagrams_wait_while_the_kernel_cannot_watch(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    serve(loop);
    struct inbox inbox = {0};
    gyre_udp *udp = open_inbox(loop, "127.0.0.1:0", &inbox);
    send_to(udp, udp, "patient");
    epoll_is_full = true;
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    epoll_is_full = false;
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    STEP_UNTIL(loop, inbox.count == 1);
    gyre_loop_free(loop);
}

/* ---- Room ---- */

static void count_room(gyre_udp *udp) {
    struct inbox *inbox = gyre_udp_context(udp);
    inbox->rooms++;
    gyre_udp_close(inbox->victim);
}

/* The loopback never lets a UDP socket's buffer fill. */
static void refuse_send(gyre_udp *udp, int error) {
    send_error = error;
    int result = gyre_udp_send(udp, gyre_udp_address(udp), "x", 1);
    send_error = 0;
    assert_int_equal(result, -ENOBUFS);
}

static void room_is_announced_once_after_refusals_and_never_after_the_close(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep, .on_room = count_room, .context = &inbox};
    gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
    serve(loop);
    refuse_send(udp, EAGAIN);
    refuse_send(udp, EAGAIN);
    assert_int_equal(inbox.rooms, 0);
    STEP_UNTIL(loop, inbox.rooms > 0);
    refuse_send(udp, ENOBUFS);
    serve(loop);
    assert_int_equal(inbox.rooms, 1);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(inbox.rooms, 2);

    refuse_send(udp, EAGAIN);
    gyre_udp_close(udp);
    require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    assert_int_equal(inbox.rooms, 2);
    inbox.victim = open_with(loop, "127.0.0.1:0", options);
    refuse_send(inbox.victim, EAGAIN);
    require_ok(gyre_loop_run(loop));
    assert_int_equal(inbox.rooms, 3);
    gyre_loop_free(loop);
}

struct pump {
    gyre_address to;
    size_t unsent, rooms;
};

static void pump_on(gyre_udp *udp) {
    struct pump *pump = gyre_udp_context(udp);
    pump->rooms++;
    while (pump->unsent > 0 && gyre_udp_send(udp, &pump->to, "x", 1) == 0) {
        pump->unsent--;
    }
}

static void a_stalled_unix_receiver_makes_no_sender_spin_and_loses_nothing(void **state) {
    (void)state;
    const int send_buffers[] = {1, 1024 * 1024}; /* so that either side's limit comes first */
    for (size_t i = 0; i < COUNT_OF(send_buffers); i++) {
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct text names[] = {fresh_abstract_name(), fresh_abstract_name()};
        int receiver = bound_socket(names[0].text, SOCK_DGRAM);
        struct pump pump = {.to = address_of(receiver), .unsent = 2000};
        gyre_udp_options options = {.on_room = pump_on, .context = &pump};
        gyre_udp *sender = open_with(loop, names[1].text, options);
        require_ok(
            setsockopt(gyre_udp_fd(sender), SOL_SOCKET, SO_SNDBUF, &send_buffers[i], sizeof(int)));
        pump_on(sender);
        require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
        assert_in_range(pump.rooms, 1, 25);

        struct inbox inbox = {0};
        options = (gyre_udp_options){.on_datagram = keep, .context = &inbox};
        require_ok(gyre_udp_adopt(NULL, loop, receiver, &options));
        require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
        assert_int_equal(inbox.count, 2000);
        gyre_loop_free(loop);
    }
}

/* ---- Crowds, adoption and the background ---- */

static void count_and_echo(gyre_udp *udp, const gyre_datagram *datagram) {
    ++*(size_t *)gyre_udp_context(udp);
    echo(udp, datagram);
}

static void flooded_sockets_share_a_turn_evenly(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    size_t counts[400] = {0};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        gyre_udp_options options = {
            .on_datagram = count_and_echo, .context = &counts[i], .max_datagram = 16};
        gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
        send_to(udp, udp, "round and round");
    }
    size_t total = 0;
    for (int turn = 0; total < 40 * COUNT_OF(counts); turn++) {
        require(turn < 10000);
        require_ok(gyre_loop_step(loop, 0));
        size_t before = total;
        total = 0;
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            total += counts[i];
        }
        assert_in_range(total - before, 0, GYRE__DATAGRAMS_PER_TURN);
    }
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_in_range(counts[i], 10, 2 * GYRE__LARGEST_DATAGRAM_QUOTA);
    }
    gyre_loop_free(loop);
}

static void an_adopted_socket_works_and_keeps_its_file(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    struct text path = fresh_path();
    int fd = bound_socket(path.text, SOCK_DGRAM);
    gyre_udp *udp;
    require_ok(gyre_udp_adopt(&udp, loop, fd,
                              &(gyre_udp_options){.on_datagram = keep, .context = &inbox}));
    assert_true(gyre_udp_fd(udp) == fd && is_taken_over(fd));
    send_to(udp, udp, "adopted");
    STEP_UNTIL(loop, inbox.count == 1);
    gyre_loop_free(loop);
    require_ok(unlink(path_in(&path)));
}

static void a_refused_adoption_leaves_the_descriptor_as_it_was(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    int stream = bound_socket("127.0.0.1:0", SOCK_STREAM);
    int fd = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    assert_int_equal(gyre_udp_adopt(NULL, loop, -1, NULL), -EBADF);
    assert_int_equal(gyre_udp_adopt(NULL, loop, stream, NULL), -EPROTOTYPE);
    assert_int_equal(gyre_udp_adopt(NULL, loop, fd, &(gyre_udp_options){.reuse_address = true}),
                     -EINVAL);
    assert_false(is_taken_over(fd) || gyre_loop_alive(loop));
    gyre_loop_free(loop);
    require(close(stream) == 0 && close(fd) == 0);
}

static void sockets_that_reuse_an_address_all_hear_a_broadcast(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep, .context = &inbox, .reuse_address = true};
    gyre_udp *first = open_with(loop, "127.255.255.255:0", options);
    struct text shared = text_of(gyre_udp_address(first));
    require_ok(gyre_udp_open(NULL, loop, shared.text, &options));
    assert_int_equal(gyre_udp_open(NULL, loop, shared.text, NULL), -EADDRINUSE);
    struct text name = fresh_abstract_name();
    assert_int_equal(gyre_udp_open(NULL, loop, name.text, &options), -EINVAL);
    require_ok(setsockopt(gyre_udp_fd(first), SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int)));
    send_to(first, first, "all");
    STEP_UNTIL(loop, inbox.count == 2);
    gyre_loop_free(loop);
}

static void a_background_socket_works_but_lets_the_run_end(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep, .on_room = count_room, .context = &inbox};
    gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
    gyre_udp_set_background(udp, true);
    refuse_send(udp, ENOBUFS);
    require_ok(gyre_loop_run(loop));
    send_to(udp, udp, "still there");
    STEP_UNTIL(loop, inbox.count == 1);
    gyre_udp_set_background(udp, false);
    assert_true(gyre_loop_alive(loop));
    gyre_loop_free(loop);
}

static gyre_any_fn *slow_callback;

static void note_slow(gyre_loop *loop, const char *kind, gyre_any_fn *fn, gyre_ns took) {
    (void)loop, (void)took;
    assert_string_equal(kind, fn == (gyre_any_fn *)keep ? "on_datagram" : "on_room");
    slow_callback = fn;
}

static void the_slow_hook_names_both_callbacks(void **state) {
    (void)state;
    gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
    gyre_loop_on_slow(loop, -1, note_slow);
    struct inbox inbox = {0};
    gyre_udp_options options = {.on_datagram = keep, .on_room = count_room, .context = &inbox};
    gyre_udp *udp = open_with(loop, "127.0.0.1:0", options);
    send_to(udp, udp, "x");
    STEP_UNTIL(loop, slow_callback == (gyre_any_fn *)keep);
    refuse_send(udp, EAGAIN);
    STEP_UNTIL(loop, slow_callback == (gyre_any_fn *)count_room);
    gyre_loop_free(loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_reach_the_peer_over_ipv4),
        cmocka_unit_test(replies_reach_the_peer_over_ipv6),
        cmocka_unit_test(replies_reach_the_peer_over_unix_sockets),
        cmocka_unit_test(every_interface_sends_to_and_hears_from_ipv4),
        cmocka_unit_test(a_nameless_unix_sender_has_a_unix_address),
        cmocka_unit_test(an_empty_datagram_is_delivered_and_ends_nothing),
        cmocka_unit_test(a_long_datagram_is_truncated_and_says_so),
        cmocka_unit_test(the_largest_datagram_arrives_and_a_larger_is_refused),
        cmocka_unit_test(a_send_without_room_is_refused_and_loses_nothing),
        cmocka_unit_test(an_endless_flood_lets_each_turn_end),
        cmocka_unit_test(a_refusal_by_a_connected_peer_ends_nothing),
        cmocka_unit_test(closing_in_its_own_callback_drops_what_waits),
        cmocka_unit_test(closing_a_ready_neighbour_silences_it),
        cmocka_unit_test(a_closed_address_binds_again_at_once),
        cmocka_unit_test(callbacks_can_send_and_close_while_the_loop_is_freed),
        cmocka_unit_test(only_reuse_port_shares_an_address),
        cmocka_unit_test(bad_calls_change_nothing),
        cmocka_unit_test(datagrams_wait_while_the_kernel_cannot_watch),
        cmocka_unit_test(room_is_announced_once_after_refusals_and_never_after_the_close),
        cmocka_unit_test(a_stalled_unix_receiver_makes_no_sender_spin_and_loses_nothing),
        cmocka_unit_test(flooded_sockets_share_a_turn_evenly),
        cmocka_unit_test(an_adopted_socket_works_and_keeps_its_file),
        cmocka_unit_test(a_refused_adoption_leaves_the_descriptor_as_it_was),
        cmocka_unit_test(sockets_that_reuse_an_address_all_hear_a_broadcast),
        cmocka_unit_test(a_background_socket_works_but_lets_the_run_end),
        cmocka_unit_test(the_slow_hook_names_both_callbacks),
    };
    return RUN_SUITE(tests);
}
