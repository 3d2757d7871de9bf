/* gyre-demo: a server and three clients share one loop, and each says what happens to it. */
#include "flags.h"
#include "serve.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_TIMEOUT GYRE_SEC(1)
#define CHAT_PERIOD GYRE_MS(600)
#define REPLY_DELAY GYRE_MS(1500)
#define REPORT_PERIOD GYRE_MS(900)

enum {
    CLIENTS = 3,
    CHATTY_MESSAGES = 4
};

static const char SLOW_QUESTION[] = "take your time\n";
static const char SLOW_ANSWER[] = "worth the wait\n";

/* What the server and the clients share, as the context of every connection. */
struct demo {
    gyre_loop *loop;
    gyre_ns start;
    gyre_timer report;
    int open_on_server, closed_on_server, timed_out;
    int echoes, slow_answers;
};

/* Starts a line of the timeline. */
static void stamp(const struct demo *demo, const char *who) {
    printf("%5.2f s  %-8s ", (double)(gyre_loop_now(demo->loop) - demo->start) / 1e9, who);
}

static void tell(const gyre_conn *conn, const char *who, const char *what) {
    stamp(gyre_conn_context(conn), who);
    puts(what);
}

static void send_bytes(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
}

static void call_later(gyre_conn *conn, gyre_ns delay, gyre_conn_fn *fn) {
    if (gyre_conn_call_after(conn, delay, fn, NULL, NULL) < 0) {
        gyre_conn_abort(conn);
    }
}

/* The length of the first line with its newline, or 0 while it is incomplete. */
static size_t line_length(const char *bytes, size_t len) {
    const char *newline = memchr(bytes, '\n', len);
    return newline ? (size_t)(newline - bytes) + 1 : 0;
}

/* ---- The server: echoes lines, but answers one question late ---- */

static void server_open(gyre_conn *conn) {
    struct demo *demo = gyre_conn_context(conn);
    demo->open_on_server++;
}

static void server_answer(gyre_conn *conn, void *data) {
    (void)data;
    tell(conn, "server", "delayed task: sends the reply that it owes");
    send_bytes(conn, SLOW_ANSWER, strlen(SLOW_ANSWER));
    gyre_conn_release(conn);
}

static size_t server_data(gyre_conn *conn, const void *bytes, size_t len) {
    size_t line = line_length(bytes, len);
    if (line == strlen(SLOW_QUESTION) && memcmp(bytes, SLOW_QUESTION, line) == 0) {
        tell(conn, "server", "will reply in 1.5 s; a client that is owed a reply is not idle");
        gyre_conn_hold(conn);
        call_later(conn, REPLY_DELAY, server_answer);
    } else if (line > 0) {
        send_bytes(conn, bytes, line);
    }
    return line;
}

static void server_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct demo *demo = gyre_conn_context(conn);
    stamp(demo, "server");
    printf("closed a connection: %s\n", gyre_close_reason_name(reason));
    demo->timed_out += reason == GYRE_CLOSE_IDLE_TIMEOUT;
    demo->open_on_server--;
    if (++demo->closed_on_server == CLIENTS) {
        gyre_loop_stop(demo->loop);
    }
}

static void server_report(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    const struct demo *demo = timer->data;
    stamp(demo, "server");
    printf("repeating task: %d of %d clients connected\n", demo->open_on_server, CLIENTS);
}

/* ---- The clients ---- */

static void chatty_speak(gyre_conn *conn, void *data) {
    (void)data;
    send_bytes(conn, "ping\n", 5);
}

static void chatty_open(gyre_conn *conn) {
    tell(conn, "chatty", "connected; will speak every 0.6 s");
    call_later(conn, CHAT_PERIOD, chatty_speak);
}

static size_t chatty_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct demo *demo = gyre_conn_context(conn);
    size_t line = line_length(bytes, len);
    if (line == 0) {
        return 0;
    }
    if (++demo->echoes < CHATTY_MESSAGES) {
        tell(conn, "chatty", "got its echo");
        call_later(conn, CHAT_PERIOD, chatty_speak);
    } else {
        tell(conn, "chatty", "got its echo; kept for over two idle periods, it hangs up");
        gyre_conn_close(conn);
    }
    return line;
}

static void silent_open(gyre_conn *conn) {
    tell(conn, "silent", "connected; will say nothing");
}

static void silent_eof(gyre_conn *conn) {
    tell(conn, "silent", "was timed out by the server");
    gyre_conn_close(conn);
}

static void patient_open(gyre_conn *conn) {
    tell(conn, "patient", "connected; asks a slow question");
    send_bytes(conn, SLOW_QUESTION, strlen(SLOW_QUESTION));
}

static size_t patient_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct demo *demo = gyre_conn_context(conn);
    size_t line = line_length(bytes, len);
    if (line > 0) {
        demo->slow_answers++;
        tell(conn, "patient", "got its delayed reply, and hangs up");
        gyre_conn_close(conn);
    }
    return line;
}

/* A client that fails may never reach the server, which would wait for it. */
static void client_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    if (error < 0 && reason != GYRE_CLOSE_LOOP_FREED) {
        tell(conn, "a client", strerror(-error));
        gyre_loop_stop(gyre_conn_loop(conn));
    }
}

/* ---- The run ---- */

static int start_clients(struct demo *demo, const char *address) {
    gyre_conn_options clients[CLIENTS] = {
        {.on_open = chatty_open, .on_data = chatty_data},
        {.on_open = silent_open, .on_eof = silent_eof},
        {.on_open = patient_open, .on_data = patient_data},
    };
    int error = 0;
    for (size_t i = 0; i < CLIENTS && !error; i++) {
        clients[i].on_close = client_close;
        clients[i].context = demo;
        error = gyre_connect(NULL, demo->loop, address, &clients[i]);
    }
    return error;
}

static int run(struct demo *demo) {
    gyre_conn_options server = {
        .on_open = server_open,
        .on_data = server_data,
        .on_close = server_close,
        .idle_timeout = IDLE_TIMEOUT,
        .context = demo,
    };
    gyre_listener *listener;
    int error = gyre_listen(&listener, demo->loop, "127.0.0.1:0", &server, NULL);
    if (error) {
        return error;
    }
    char address[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(address, gyre_listener_address(listener));
    printf("listening on %s (%s)\n", address, gyre_backend_name(gyre_loop_backend(demo->loop)));
    int fallback = gyre_loop_fallback_error(demo->loop);
    if (fallback) {
        printf("io_uring is not available here: %s\n", strerror(-fallback));
    }
    puts("The server closes a connection that is idle for 1 s.\n");

    demo->start = gyre_loop_now(demo->loop);
    gyre_timer_init(&demo->report, server_report, demo);
    gyre_timer_repeat(demo->loop, &demo->report, REPORT_PERIOD, REPORT_PERIOD);
    error = start_clients(demo, address);
    return error ? error : gyre_loop_run(demo->loop);
}

static bool sum_up(const struct demo *demo) {
    gyre_stats stats;
    gyre_loop_stats(&stats, demo->loop);
    printf("\n%d echoes, %d delayed reply and %d idle timeout; the loop woke %" PRIu64 " times.\n",
           demo->echoes, demo->slow_answers, demo->timed_out, stats.wakeups);
    return demo->echoes == CHATTY_MESSAGES && demo->slow_answers == 1 && demo->timed_out == 1;
}

int main(int argc, char **argv) {
    const struct command command = {
        .summary = "Runs a server and three clients on loopback, and prints a timeline.",
        .flags = (const struct flag[]){{0}},
    };
    parse_command_line(argc, argv, &command);
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct demo demo = {0};
    check_loop(gyre_loop_new(&demo.loop, NULL));
    int error = run(&demo);
    if (error) {
        complain("cannot run on loopback: %s", gyre_strerror(error));
    }
    bool as_planned = !error && sum_up(&demo);
    gyre_loop_free(demo.loop);
    flush_output();
    return as_planned ? EXIT_SUCCESS : EXIT_FAILURE;
}
