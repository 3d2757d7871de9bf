/* gyre-kv's commands, answered as Redis answers them. */
#ifndef EXAMPLES_KV_COMMANDS_H
#define EXAMPLES_KV_COMMANDS_H

#include "client.h"

struct call {
    struct client *client;
    gyre_cache *store;
    const char *name;
    const struct word *args; /* as many as the handler allows */
    size_t count;
};

/* A list of these ends with {0}. */
struct handler {
    const char *name;
    size_t least_args, most_args;
    void (*run)(const struct call *call);
    const struct handler *subcommands; /* instead of `run`: the first argument picks one */
};

extern const struct handler key_commands[];     /* keys.c */
extern const struct handler session_commands[]; /* session.c */
extern const struct handler info_commands[];    /* info.c */

/* Makes the cache that key_commands work on; 0 means no limit. Errors as for gyre_cache_new. */
int make_store(gyre_cache **out, gyre_loop *loop, size_t max_entries);

/* Runs a request that has at least one word, and writes the reply. */
void run_command(struct client *client, const struct request *request);

#endif
