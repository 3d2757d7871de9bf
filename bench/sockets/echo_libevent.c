/* Echo on libevent: bufferevents, with a common timeout and the epoll change list. */
#include "sockets/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

static const struct timeval *idle_timeout;

static void on_read(struct bufferevent *conn, void *data) {
    (void)data;
    struct evbuffer *input = bufferevent_get_input(conn);
    size_t available;
    while ((available = evbuffer_get_length(input)) > 0) {
        evbuffer_remove_buffer(input, bufferevent_get_output(conn), server_next_write(available));
    }
}

static void on_ending(struct bufferevent *conn, short events, void *data) {
    (void)events;
    (void)data;
    bufferevent_free(conn);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
                      int peer_length, void *data) {
    (void)peer;
    (void)peer_length;
    (void)data;
    struct bufferevent *conn =
        bufferevent_socket_new(evconnlistener_get_base(listener), fd, BEV_OPT_CLOSE_ON_FREE);
    if (!conn) {
        bench_fail("bufferevent_socket_new failed");
    }
    bufferevent_setcb(conn, on_read, NULL, on_ending, NULL);
    bufferevent_set_timeouts(conn, idle_timeout, NULL);
    bufferevent_enable(conn, EV_READ);
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    int fd = server_listen();
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    if (!base || !evconnlistener_new(base, on_accept, NULL, 0, 0, fd)) {
        bench_fail("cannot set up libevent");
    }
    idle_timeout = event_base_init_common_timeout(base, &(struct timeval){SERVER_IDLE_SEC, 0});
    server_announce();
    return event_base_dispatch(base);
}
