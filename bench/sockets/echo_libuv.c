/* Echo on libuv: one shared read buffer, and uv_try_write, so that only a full socket allocates. */
#include "sockets/server.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <uv.h>

struct conn {
    uv_tcp_t tcp;
    uv_timer_t idle;
};

struct queued_write {
    uv_write_t request;
    char bytes[];
};

static void on_timer_closed(uv_handle_t *timer) {
    free(timer->data);
}

static void on_tcp_closed(uv_handle_t *tcp) {
    struct conn *conn = tcp->data;
    uv_close((uv_handle_t *)&conn->idle, on_timer_closed);
}

static void end(struct conn *conn) {
    if (!uv_is_closing((uv_handle_t *)&conn->tcp)) {
        uv_close((uv_handle_t *)&conn->tcp, on_tcp_closed);
    }
}

static void on_idle(uv_timer_t *timer) {
    end(timer->data);
}

static void on_written(uv_write_t *request, int status) {
    if (status < 0) {
        end(request->handle->data);
    }
    free(request);
}

static bool write_or_queue(uv_stream_t *stream, char *bytes, size_t size) {
    int result = uv_try_write(stream, &(uv_buf_t){.base = bytes, .len = size}, 1);
    if (result < 0 && result != UV_EAGAIN) {
        return false;
    }
    size_t sent = result < 0 ? 0 : (size_t)result;
    if (sent == size) {
        return true;
    }
    struct queued_write *queued = bench_allocate(1, sizeof *queued + size - sent);
    uv_buf_t rest = {.base = queued->bytes, .len = size - sent};
    memcpy(rest.base, bytes + sent, rest.len);
    bench_check(uv_write(&queued->request, stream, &rest, 1, on_written), "uv_write");
    return true;
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)handle;
    (void)suggested;
    static char shared[SERVER_READ_SIZE];
    *buffer = (uv_buf_t){.base = shared, .len = sizeof shared};
}

static void on_read(uv_stream_t *stream, ssize_t received, const uv_buf_t *buffer) {
    struct conn *conn = stream->data;
    if (received < 0) {
        end(conn);
        return;
    }
    uv_timer_again(&conn->idle);
    for (size_t done = 0, size; done < (size_t)received; done += size) {
        size = server_next_write((size_t)received - done);
        if (!write_or_queue(stream, buffer->base + done, size)) {
            end(conn);
            return;
        }
    }
}

static void on_connection(uv_stream_t *listener, int status) {
    bench_check(status, "accept");
    struct conn *conn = bench_allocate(1, sizeof *conn);
    uv_tcp_init(listener->loop, &conn->tcp);
    uv_timer_init(listener->loop, &conn->idle);
    conn->tcp.data = conn->idle.data = conn;
    bench_check(uv_accept(listener, (uv_stream_t *)&conn->tcp), "uv_accept");
    uv_read_start((uv_stream_t *)&conn->tcp, lend_buffer, on_read);
    uv_timer_start(&conn->idle, on_idle, SERVER_IDLE_SEC * 1000, SERVER_IDLE_SEC * 1000);
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    int fd = server_listen();
    uv_tcp_t listener;
    bench_check(uv_tcp_init(uv_default_loop(), &listener), "uv_tcp_init");
    bench_check(uv_tcp_open(&listener, fd), "uv_tcp_open");
    bench_check(uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection), "uv_listen");
    server_announce();
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
