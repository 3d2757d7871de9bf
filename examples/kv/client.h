/* What gyre-kv remembers: about itself, and about each client. */
#ifndef EXAMPLES_KV_CLIENT_H
#define EXAMPLES_KV_CLIENT_H

#include "request.h"

#include <gyre/gyre.h>

/* The Redis whose replies these are. Clients choose their commands by it. */
#define REDIS_VERSION "7.0.15"

struct server {
    gyre_cache *store;
    int64_t clients_now, clients_ever;
    struct request request; /* only in use during on_data, so all clients share it */
};

struct client {
    gyre_conn *conn;
    struct server *server;
    struct request_progress progress;
    int64_t id;
    char *name; /* NULL until it gives one */
    bool resp3;
};

#endif
