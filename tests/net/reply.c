/* Which address a UDP socket on every interface answers from. All of 127/8 is the loopback's. */
#include "io/net/address.h"
#include "net/fixture.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    CLIENTS = 200
};

static size_t sources_picked;
static bool source_is_gone;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(sendmsg) __real_sendmsg, __wrap_sendmsg;

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags) {
    if (message->msg_control && source_is_gone) {
        errno = ENETUNREACH;
        return -1;
    }
    ssize_t sent = __real_sendmsg(fd, message, flags);
    sources_picked += sent >= 0 && message->msg_control;
    return sent;
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct server {
    gyre_loop *loop;
    gyre_udp *udp;
    size_t count;
    gyre_address peers[CLIENTS];
};

static void keep_peer(gyre_udp *udp, const gyre_datagram *datagram) {
    struct server *server = gyre_udp_context(udp);
    server->peers[server->count++] = datagram->peer;
}

static void begin(struct server *server, const char *address) {
    *server = (struct server){.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    gyre_udp_options options = {.on_datagram = keep_peer, .context = server};
    require_ok(gyre_udp_open(&server->udp, server->loop, address, &options));
    sources_picked = 0;
    source_is_gone = false;
}

static void send_request(int client, const char *host, const gyre_address *server) {
    struct text text = with_port(host, server);
    gyre_address to = parsed(text.text);
    assert_int_equal(sendto(client, "?", 1, 0, gyre__sockaddr(&to), to.length), 1);
}

static gyre_address *ask(struct server *server, int client, const char *host) {
    size_t before = server->count;
    send_request(client, host, gyre_udp_address(server->udp));
    STEP_UNTIL(server->loop, server->count > before);
    return &server->peers[before];
}

static void expect_reply_from(const char *host, gyre_udp *udp, const gyre_address *to, int client) {
    require_ok(gyre_udp_send(udp, to, "!", 1));
    STEP_UNTIL(gyre_udp_loop(udp), is_readable(client));
    char byte;
    gyre_address from = {.length = sizeof from.storage};
    assert_int_equal(recvfrom(client, &byte, 1, 0, (struct sockaddr *)&from.storage, &from.length),
                     1);
    struct text texts[] = {text_of(&from), with_port(host, gyre_udp_address(udp))};
    assert_string_equal(texts[0].text, texts[1].text);
}

static struct text host_number(size_t number) {
    struct text host;
    (void)snprintf(host.text, sizeof host.text, "127.0.1.%zu", number + 1);
    return host;
}

static void late_replies_leave_from_the_address_that_each_request_went_to(void **state) {
    (void)state;
    const char *const everywhere[] = {"0.0.0.0:0", ":0"};
    for (size_t i = 0; i < COUNT_OF(everywhere); i++) {
        struct server server;
        begin(&server, everywhere[i]);
        int client = bound_socket("127.0.0.1:0", SOCK_DGRAM);
        for (size_t n = 0; n < CLIENTS; n++) {
            struct text host = host_number(n);
            ask(&server, client, host.text);
        }
        for (size_t n = 0; n < CLIENTS; n++) {
            struct text host = host_number(n);
            expect_reply_from(host.text, server.udp, &server.peers[n], client);
        }
        close(client);
        gyre_loop_free(server.loop);
    }
}

/* The loopback has one IPv6 address, so all that shows is that the kernel takes the choice. */
static void an_ipv6_reply_picks_its_source_too(void **state) {
    (void)state;
    need_ipv6();
    const char *const everywhere[] = {"[::]:0", ":0"};
    for (size_t i = 0; i < COUNT_OF(everywhere); i++) {
        struct server server;
        begin(&server, everywhere[i]);
        int client = bound_socket("[::1]:0", SOCK_DGRAM);
        expect_reply_from("[::1]", server.udp, ask(&server, client, "[::1]"), client);
        assert_int_equal(sources_picked, 1);
        close(client);
        gyre_loop_free(server.loop);
    }
}

static void a_broadcast_is_answered_from_an_address_of_the_host(void **state) {
    (void)state;
    struct server server;
    begin(&server, ":0");
    int client = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    require_ok(setsockopt(client, SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int)));
    expect_reply_from("127.0.0.1", server.udp, ask(&server, client, "127.255.255.255"), client);
    assert_int_equal(sources_picked, 1);
    close(client);
    gyre_loop_free(server.loop);
}

static void a_request_that_waited_in_an_adopted_socket_is_answered_alike(void **state) {
    (void)state;
    struct server server = {.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    int fd = bound_socket("0.0.0.0:0", SOCK_DGRAM);
    int client = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    gyre_address bound = address_of(fd);
    send_request(client, "127.0.0.2", &bound);
    gyre_udp_options options = {.on_datagram = keep_peer, .context = &server};
    require_ok(gyre_udp_adopt(&server.udp, server.loop, fd, &options));
    STEP_UNTIL(server.loop, server.count == 1);
    expect_reply_from("127.0.0.2", server.udp, &server.peers[0], client);
    close(client);
    gyre_loop_free(server.loop);
}

static void the_route_decides_wherever_the_asked_address_does_not_apply(void **state) {
    (void)state;
    struct server server;
    begin(&server, "0.0.0.0:0");
    int client = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    int stranger = bound_socket("127.0.0.1:0", SOCK_DGRAM);
    const gyre_address *peer = ask(&server, client, "127.0.0.2");
    assert_memory_equal(peer, ask(&server, client, "127.0.0.2"), sizeof *peer);

    gyre_udp *other;
    require_ok(gyre_udp_open(&other, server.loop, "0.0.0.0:0", NULL));
    expect_reply_from("127.0.0.1", other, peer, client);

    gyre_address altered = *peer;
    gyre_address elsewhere = address_of(stranger);
    memcpy(&altered.storage, &elsewhere.storage, elsewhere.length);
    expect_reply_from("127.0.0.1", server.udp, &altered, stranger);

    source_is_gone = true;
    expect_reply_from("127.0.0.1", server.udp, peer, client);
    close(client);
    close(stranger);
    gyre_loop_free(server.loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_replies_leave_from_the_address_that_each_request_went_to),
        cmocka_unit_test(an_ipv6_reply_picks_its_source_too),
        cmocka_unit_test(a_broadcast_is_answered_from_an_address_of_the_host),
        cmocka_unit_test(a_request_that_waited_in_an_adopted_socket_is_answered_alike),
        cmocka_unit_test(the_route_decides_wherever_the_asked_address_does_not_apply),
    };
    return RUN_SUITE(tests);
}
