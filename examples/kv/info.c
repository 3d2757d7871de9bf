/* The commands that describe the server: of Redis's fields, those that mean something here. */
#include "commands.h"
#include "reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- INFO [section]... ---- */

static bool names(const struct call *call, const char *name) {
    for (size_t i = 0; i < call->count; i++) {
        if (is_word(call->args[i], name)) {
            return true;
        }
    }
    return false;
}

/* Writes the section's heading, if the call asks for it. */
static bool begin_section(FILE *text, const struct call *call, const char *name,
                          const char *heading) {
    bool wanted = call->count == 0 || names(call, name) || names(call, "default") ||
                  names(call, "all") || names(call, "everything");
    if (wanted) {
        (void)fprintf(text, "%s# %s\r\n", ftell(text) > 0 ? "\r\n" : "", heading);
    }
    return wanted;
}

static void describe(FILE *text, const struct call *call) {
    const struct server *server = call->client->server;
    gyre_cache_counts counts;
    gyre_cache_stats(&counts, call->store);
    if (begin_section(text, call, "server", "Server")) {
        (void)fprintf(text,
                      "redis_version:" REDIS_VERSION "\r\n"
                      "redis_mode:standalone\r\n"
                      "multiplexing_api:%s\r\n"
                      "process_id:%d\r\n",
                      gyre_backend_name(gyre_loop_backend(gyre_cache_loop(call->store))), getpid());
    }
    if (begin_section(text, call, "clients", "Clients")) {
        (void)fprintf(text, "connected_clients:%" PRId64 "\r\n", server->clients_now);
    }
    if (begin_section(text, call, "persistence", "Persistence")) {
        (void)fputs("loading:0\r\n", text);
    }
    if (begin_section(text, call, "stats", "Stats")) {
        (void)fprintf(text,
                      "total_connections_received:%" PRId64 "\r\n"
                      "expired_keys:%" PRIu64 "\r\n"
                      "evicted_keys:%" PRIu64 "\r\n"
                      "keyspace_hits:%" PRIu64 "\r\n"
                      "keyspace_misses:%" PRIu64 "\r\n",
                      server->clients_ever, counts.expiries, counts.evictions, counts.hits,
                      counts.misses);
    }
    if (begin_section(text, call, "replication", "Replication")) {
        (void)fputs("role:master\r\n", text);
    }
    if (begin_section(text, call, "keyspace", "Keyspace") && counts.entries > 0) {
        /* redis-py parses this only if it is a list. 0 is Redis's "not estimated". */
        (void)fprintf(text, "db0:keys=%" PRIu64 ",avg_ttl=0\r\n", counts.entries);
    }
}

static void info(const struct call *call) {
    char *bytes = NULL;
    size_t len = 0;
    FILE *text = open_memstream(&bytes, &len);
    if (text) {
        describe(text, call);
    }
    if (text && fclose(text) == 0 && bytes) {
        reply_document(call->client, bytes, len);
    } else {
        reply_error(call->client, "out of memory");
    }
    free(bytes);
}

/* ---- CONFIG GET name..., by which redis-benchmark learns that nothing is saved ---- */

static void config_get(const struct call *call) {
    bool save = names(call, "save"), appendonly = names(call, "appendonly");
    reply_map(call->client, save + appendonly);
    if (save) {
        reply_string(call->client, "save");
        reply_string(call->client, "");
    }
    if (appendonly) {
        reply_string(call->client, "appendonly");
        reply_string(call->client, "no");
    }
}

static void config_help(const struct call *call) {
    reply(call->client, "*2\r\n+CONFIG GET save\r\n+CONFIG GET appendonly\r\n");
}

static const struct handler config_commands[] = {
    {"get", 1, SIZE_MAX, .run = config_get},
    {"help", 0, 0, .run = config_help},
    {0},
};

const struct handler info_commands[] = {
    {"info", 0, SIZE_MAX, .run = info},
    {"config", 1, SIZE_MAX, .subcommands = config_commands},
    {0},
};
