/* gyre-kv: a cache server that speaks the Redis protocol. Its keys expire, and its idle clients
 * time out, on the same wheel. */
#include "commands.h"
#include "flags.h"
#include "reply.h"
#include "serve.h"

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
    (void)reason;
    (void)error;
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

static const char summary[] =
    "A cache for Redis clients: GET, SET with EX or PX, DEL, EXISTS, EXPIRE, PEXPIRE, TTL, PTTL,\n"
    "DBSIZE, INFO, CONFIG GET, HELLO, CLIENT, PING, ECHO and QUIT.\n"
    "Durations read like 250ms, 1.5s, 2m or never.";

int main(int argc, char **argv) {
    static struct server server;
    struct service service = {
        .conn = {.on_open = open_client,
                 .on_data = serve_request,
                 .on_close = close_client,
                 .context = &server,
                 .max_input = REQUEST_MAX_SIZE},
        .on_draining = gyre_conn_close,
        .drain_time = GYRE_SEC(5),
    };
    size_t max_entries;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:6380",
         .text = &service.address},
        {"idle", "DURATION", "close a client that is silent this long", "5m",
         .timeout = &service.conn.idle_timeout},
        {"max-entries", "N", "evict the least recently used past this; 0 means no limit", "1000000",
         .count = &max_entries},
        TLS_FLAGS(service),
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});

    gyre_group *group = make_group(1);
    int error = make_store(&server.store, gyre_group_loop(group, 0), max_entries);
    if (error < 0) {
        die("cannot make the cache: %s", gyre_strerror(error));
    }
    return serve(group, &service);
}
