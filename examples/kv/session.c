/* The commands about the connection itself, which clients mostly send unasked. */
#include "commands.h"
#include "reply.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* ---- CLIENT ---- */

/* An empty name removes the old one. Replies if it fails. */
static bool set_name(struct client *client, struct word name) {
    for (size_t i = 0; i < name.len; i++) {
        if (!isgraph((unsigned char)name.bytes[i])) {
            reply_error(client,
                        "Client names cannot contain spaces, newlines or special characters.");
            return false;
        }
    }
    char *copy = name.len > 0 ? strndup(name.bytes, name.len) : NULL;
    if (name.len > 0 && !copy) {
        reply_error(client, "out of memory");
        return false;
    }
    free(client->name);
    client->name = copy;
    return true;
}

static void client_setname(const struct call *call) {
    if (set_name(call->client, call->args[0])) {
        reply(call->client, "+OK\r\n");
    }
}

static void client_getname(const struct call *call) {
    if (call->client->name) {
        reply_string(call->client, call->client->name);
    } else {
        reply_null(call->client);
    }
}

static void client_id(const struct call *call) {
    reply_integer(call->client, call->client->id);
}

static void client_help(const struct call *call) {
    reply(call->client, "*3\r\n+CLIENT ID\r\n+CLIENT GETNAME\r\n+CLIENT SETNAME <name>\r\n");
}

/* SETINFO came after REDIS_VERSION. Clients send it anyway, and expect to be refused. */
static const struct handler client_commands[] = {
    {"setname", 1, 1, .run = client_setname},
    {"getname", 0, 0, .run = client_getname},
    {"id", 0, 0, .run = client_id},
    {"help", 0, 0, .run = client_help},
    {0},
};

/* ---- HELLO [version [AUTH user password] [SETNAME name]] ---- */

/* As in a Redis without a password, the user "default" gets in with any. Replies if it fails. */
static bool log_in(struct client *client, struct word user) {
    bool known = user.len == strlen("default") && memcmp(user.bytes, "default", user.len) == 0;
    if (!known) {
        reply(client, "-WRONGPASS invalid username-password pair or user is disabled.\r\n");
    }
    return known;
}

/* Replies if it fails. */
static bool apply_hello_options(const struct call *call) {
    bool fine = true;
    for (size_t i = 1; i < call->count && fine;) {
        const struct word *option = &call->args[i];
        if (is_word(*option, "auth") && i + 2 < call->count) {
            fine = log_in(call->client, option[1]);
            i += 3;
        } else if (is_word(*option, "setname") && i + 1 < call->count) {
            fine = set_name(call->client, option[1]);
            i += 2;
        } else {
            reply_error(call->client, "Syntax error in HELLO option '%.*s'", shown(*option),
                        option->bytes);
            fine = false;
        }
    }
    return fine;
}

static void greet(struct client *client) {
    reply_map(client, 7);
    reply_string(client, "server");
    reply_string(client, "redis");
    reply_string(client, "version");
    reply_string(client, REDIS_VERSION);
    reply_string(client, "proto");
    reply_integer(client, client->resp3 ? 3 : 2);
    reply_string(client, "id");
    reply_integer(client, client->id);
    reply_string(client, "mode");
    reply_string(client, "standalone");
    reply_string(client, "role");
    reply_string(client, "master");
    reply_string(client, "modules");
    reply(client, "*0\r\n");
}

static void hello(const struct call *call) {
    struct client *client = call->client;
    int64_t version = client->resp3 ? 3 : 2;
    if (call->count > 0 && !parse_integer(&version, call->args[0])) {
        reply_error(client, "Protocol version is not an integer or out of range");
    } else if (version != 2 && version != 3) {
        reply(client, "-NOPROTO unsupported protocol version\r\n");
    } else if (apply_hello_options(call)) {
        client->resp3 = version == 3;
        greet(client);
    }
}

/* ---- The rest ---- */

static void echo(const struct call *call) {
    reply_bulk(call->client, call->args[0].bytes, call->args[0].len);
}

static void ping(const struct call *call) {
    if (call->count == 0) {
        reply(call->client, "+PONG\r\n");
    } else {
        echo(call);
    }
}

static void hang_up(const struct call *call) {
    gyre_conn_close(call->client->conn);
}

static void quit(const struct call *call) {
    reply(call->client, "+OK\r\n");
    hang_up(call);
}

const struct handler session_commands[] = {
    {"ping", 0, 1, .run = ping},
    {"echo", 1, 1, .run = echo},
    {"hello", 0, SIZE_MAX, .run = hello},
    {"client", 1, SIZE_MAX, .subcommands = client_commands},
    {"quit", 0, SIZE_MAX, .run = quit},
    /* Any web page can make a browser send HTTP here, with commands in its body. */
    {"post", 0, SIZE_MAX, .run = hang_up},
    {"host:", 0, SIZE_MAX, .run = hang_up},
    {0},
};
