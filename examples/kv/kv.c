/* gyre-kv: a cache server that speaks the Redis protocol. Its keys expire, and its idle clients
 * time out, on the same wheel. */
#include "commands.h"
#include "failures.h"
#include "flags.h"
#include "reply.h"
#include "secure.h"
#include "serve.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void open_client(gyre_conn *conn) {
    struct client *client = malloc(sizeof *client);
    if (!client) {
        gyre_conn_abort(conn);
        return;
    }
    struct server *server = gyre_conn_context(conn);
    *client = (struct client){.conn = conn, .server = server, .id = ++server->clients_ever};
    server->clients_now++;
    gyre_conn_set_data(conn, client);
}

static void close_client(gyre_conn *conn, gyre_close_reason reason, int error) {
    log_failure(conn, NULL, reason, error);
    struct client *client = gyre_conn_data(conn);
    if (client) {
        client->server->clients_now--;
        free(client->name);
        free(client);
    }
}

/* One request a call: gyre offers the rest of a pipeline again, unless the client has stopped
 * reading its replies. */
static size_t serve_request(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    struct request *request = &client->server->request;
    enum request_status status = parse_request(request, &client->progress, bytes, len);
    if (status == REQUEST_INCOMPLETE) {
        return 0;
    }
    if (status == REQUEST_MALFORMED) {
        reply_error(client, "Protocol error: %s", request->problem);
        gyre_conn_close(conn);
        return len;
    }
    if (request->count > 0) {
        run_command(client, request);
    }
    return request->size;
}

/* The first signal drains, and a second cuts the drain short. */
static void shut_down(gyre_loop *loop, int number, void *group) {
    (void)loop;
    (void)number;
    static bool is_draining;
    if (is_draining) {
        gyre_group_stop(group);
    }
    is_draining = true;
    gyre_group_drain(group, GYRE_SEC(5));
}

static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
        .on_draining = gyre_conn_close,
        .inherit = "*", /* sockets from a supervisor take the place of the address */
    };
    gyre_address bound;
    check_listen(gyre_group_listen(&bound, group, address, conn, &options), address);

    gyre_loop *first = gyre_group_loop(group, 0);
    check_serving(gyre_signal_start(NULL, first, SIGINT, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGTERM, shut_down, group));
    check_serving(secure_reload_on_sighup(first));
    check_serving(gyre_group_start(group));
    announce(first, &bound);
    log_notify_error(gyre_notify_ready());
    check_serving(gyre_group_join(group));
}

static const char summary[] =
    "A cache for Redis clients: GET, SET with EX or PX, DEL, EXISTS, EXPIRE, PEXPIRE, TTL, PTTL,\n"
    "DBSIZE, INFO, CONFIG GET, HELLO, CLIENT, PING, ECHO and QUIT.\n"
    "Durations read like 250ms, 1.5s, 2m or never.";

int main(int argc, char **argv) {
    static struct server server;
    gyre_conn_options conn = {
        .on_open = open_client,
        .on_data = serve_request,
        .on_close = close_client,
        .context = &server,
        .max_input = REQUEST_MAX_SIZE,
    };
    const char *address;
    struct tls_flags tls = {0};
    size_t max_entries;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:6380",
         .text = &address},
        {"idle", "DURATION", "close a client that is silent this long", "5m",
         .timeout = &conn.idle_timeout},
        {"max-entries", "N", "evict the least recently used past this; 0 means no limit", "1000000",
         .count = &max_entries},
        TLS_FLAGS(tls),
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});
    apply_tls_flags(&conn, &tls);

    gyre_group *group = NULL; /* of one loop, since a cache belongs to one */
    check_loop(gyre_group_new(&group, prepare_for_threads(1), NULL));
    int error = make_store(&server.store, gyre_group_loop(group, 0), max_entries);
    if (error < 0) {
        die("cannot make the cache: %s", gyre_strerror(error));
    }
    serve(group, address, &conn);
    gyre_group_free(group);
    secure_free();
    return EXIT_SUCCESS;
}
