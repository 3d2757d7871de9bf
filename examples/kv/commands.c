#include "commands.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct value {
    size_t len;
    char bytes[];
};

static void release_value(gyre_cache *store, const void *key, size_t key_len, void *value,
                          gyre_cache_reason reason) {
    (void)store;
    (void)key;
    (void)key_len;
    (void)reason;
    free(value);
}

int make_store(gyre_cache **out, gyre_loop *loop, size_t max_entries) {
    gyre_cache_options options = {.release = release_value, .max_entries = max_entries};
    return gyre_cache_new(out, loop, &options);
}

/* ---- Replies ---- */

static void reply_bytes(gyre_conn *conn, const char *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
}

static void reply(gyre_conn *conn, const char *text) {
    reply_bytes(conn, text, strlen(text));
}

static void reply_number(gyre_conn *conn, char marker, int64_t number) {
    char line[32];
    (void)snprintf(line, sizeof line, "%c%" PRId64 "\r\n", marker, number);
    reply(conn, line);
}

static void reply_bulk(gyre_conn *conn, const char *bytes, size_t len) {
    reply_number(conn, '$', (int64_t)len);
    reply_bytes(conn, bytes, len);
    reply(conn, "\r\n");
}

void reply_error(gyre_conn *conn, const char *format, ...) {
    char line[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line, sizeof line, format, values);
    va_end(values);
    for (char *each = line; *each; each++) {
        if (iscntrl((unsigned char)*each)) {
            *each = ' ';
        }
    }
    reply(conn, "-ERR ");
    reply(conn, line);
    reply(conn, "\r\n");
}

/* ---- Commands ---- */

struct call {
    gyre_conn *conn;
    gyre_cache *store;
    const char *name;
    const struct word *args;
    size_t count;
};

static bool is_word(struct word word, const char *name) {
    return word.len == strlen(name) && strncasecmp(word.bytes, name, word.len) == 0;
}

/* Reads a TTL of `least` units or more, and of at most a century. Replies if it cannot. */
static bool read_ttl(gyre_ns *ttl, const struct call *call, struct word word, gyre_ns unit,
                     int64_t least) {
    int64_t amount;
    if (!parse_integer(&amount, word)) {
        reply_error(call->conn, "value is not an integer or out of range");
        return false;
    }
    if (amount < least || amount > GYRE_SEC(INT64_C(36525) * 86400) / unit) {
        reply_error(call->conn, "invalid expire time in '%s' command", call->name);
        return false;
    }
    *ttl = amount > 0 ? amount * unit : 0;
    return true;
}

static void ping(const struct call *call) {
    if (call->count == 0) {
        reply(call->conn, "+PONG\r\n");
    } else {
        reply_bulk(call->conn, call->args[0].bytes, call->args[0].len);
    }
}

static void get(const struct call *call) {
    void *found;
    if (gyre_cache_get(&found, call->store, call->args[0].bytes, call->args[0].len) == 0) {
        const struct value *value = found;
        reply_bulk(call->conn, value->bytes, value->len);
    } else {
        reply(call->conn, "$-1\r\n");
    }
}

static int store_copy(gyre_cache *store, struct word key, struct word text, gyre_ns ttl) {
    struct value *value = malloc(sizeof *value + text.len);
    if (!value) {
        return -ENOMEM;
    }
    value->len = text.len;
    memcpy(value->bytes, text.bytes, text.len);
    int error = gyre_cache_set(store, key.bytes, key.len, value, ttl);
    if (error < 0) {
        free(value);
    }
    return error;
}

static void set(const struct call *call) {
    const struct word *args = call->args;
    gyre_ns ttl = GYRE_NEVER;
    if (call->count > 2) {
        if (call->count != 4 || !(is_word(args[2], "ex") || is_word(args[2], "px"))) {
            reply_error(call->conn, "syntax error");
            return;
        }
        if (!read_ttl(&ttl, call, args[3], is_word(args[2], "ex") ? GYRE_SEC(1) : GYRE_MS(1), 1)) {
            return;
        }
    }
    int error = store_copy(call->store, args[0], args[1], ttl);
    if (error < 0) {
        reply_error(call->conn, "%s",
                    error == -ENAMETOOLONG ? "key is too long" : strerror(-error));
    } else {
        reply(call->conn, "+OK\r\n");
    }
}

static void del(const struct call *call) {
    int64_t removed = 0;
    for (size_t i = 0; i < call->count; i++) {
        removed += gyre_cache_remove(call->store, call->args[i].bytes, call->args[i].len) == 0;
    }
    reply_number(call->conn, ':', removed);
}

static void pexpire(const struct call *call) {
    struct word key = call->args[0];
    gyre_ns ttl;
    if (read_ttl(&ttl, call, call->args[1], GYRE_MS(1), INT64_MIN)) {
        int error = ttl > 0 ? gyre_cache_set_ttl(call->store, key.bytes, key.len, ttl)
                            : gyre_cache_remove(call->store, key.bytes, key.len);
        reply_number(call->conn, ':', error == 0);
    }
}

static void pttl(const struct call *call) {
    gyre_ns left;
    if (gyre_cache_remaining(&left, call->store, call->args[0].bytes, call->args[0].len) < 0) {
        reply_number(call->conn, ':', -2);
    } else {
        reply_number(call->conn, ':', left == GYRE_NEVER ? -1 : (left - 1) / GYRE_MS(1) + 1);
    }
}

static void dbsize(const struct call *call) {
    gyre_cache_counts stats;
    gyre_cache_stats(&stats, call->store);
    reply_number(call->conn, ':', (int64_t)stats.entries);
}

static const struct {
    const char *name;
    size_t least_args, most_args;
    void (*run)(const struct call *call);
} commands[] = {
    {"get", 1, 1, get},         {"set", 2, SIZE_MAX, set}, {"del", 1, SIZE_MAX, del},
    {"pexpire", 2, 2, pexpire}, {"pttl", 1, 1, pttl},      {"ping", 0, 1, ping},
    {"dbsize", 0, 0, dbsize},
};

static int at_most(size_t len, int limit) {
    return len < (size_t)limit ? (int)len : limit;
}

static void reply_unknown(gyre_conn *conn, const struct request *request) {
    enum {
        SHOWN = 128
    };
    const struct word *words = request->words;
    char args[SHOWN + sizeof "'' "] = "";
    int used = 0;
    for (size_t i = 1; i < request->count && used < SHOWN; i++) {
        used += snprintf(args + used, sizeof args - (size_t)used, "'%.*s' ",
                         at_most(words[i].len, SHOWN - used), words[i].bytes);
    }
    reply_error(conn, "unknown command '%.*s', with args beginning with: %s",
                at_most(words[0].len, SHOWN), words[0].bytes, args);
}

void run_command(gyre_conn *conn, gyre_cache *store, const struct request *request) {
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (is_word(request->words[0], commands[i].name)) {
            struct call call = {conn, store, commands[i].name, request->words + 1,
                                request->count - 1};
            if (call.count < commands[i].least_args || call.count > commands[i].most_args) {
                reply_error(conn, "wrong number of arguments for '%s' command", call.name);
            } else {
                commands[i].run(&call);
            }
            return;
        }
    }
    reply_unknown(conn, request);
}
