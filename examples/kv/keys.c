/* The commands on keys, each a call or two of the cache. */
#include "commands.h"
#include "reply.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TTL GYRE_SEC(INT64_C(36525) * 86400) /* a century */

/* ---- The store ---- */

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

/* Reads a TTL of `least` units or more. Replies if it cannot. */
static bool read_ttl(gyre_ns *ttl, const struct call *call, struct word word, gyre_ns unit,
                     int64_t least) {
    int64_t amount;
    if (!parse_integer(&amount, word)) {
        reply_error(call->client, "value is not an integer or out of range");
        return false;
    }
    if (amount < least || amount > MAX_TTL / unit) {
        reply_error(call->client, "invalid expire time in '%s' command", call->name);
        return false;
    }
    *ttl = amount > 0 ? amount * unit : 0;
    return true;
}

/* ---- Values ---- */

static void get(const struct call *call) {
    void *found;
    if (gyre_cache_get(&found, call->store, call->args[0].bytes, call->args[0].len) == 0) {
        const struct value *value = found;
        reply_bulk(call->client, value->bytes, value->len);
    } else {
        reply_null(call->client);
    }
}

static void set(const struct call *call) {
    const struct word *args = call->args;
    gyre_ns ttl = GYRE_NEVER;
    if (call->count > 2) {
        if (call->count != 4 || !(is_word(args[2], "ex") || is_word(args[2], "px"))) {
            reply_error(call->client, "syntax error");
            return;
        }
        if (!read_ttl(&ttl, call, args[3], is_word(args[2], "ex") ? GYRE_SEC(1) : GYRE_MS(1), 1)) {
            return;
        }
    }
    int error = store_copy(call->store, args[0], args[1], ttl);
    if (error < 0) {
        reply_error(call->client, "%s",
                    error == -ENAMETOOLONG ? "key is too long" : gyre_strerror(error));
    } else {
        reply(call->client, "+OK\r\n");
    }
}

static void del(const struct call *call) {
    int64_t removed = 0;
    for (size_t i = 0; i < call->count; i++) {
        removed += gyre_cache_remove(call->store, call->args[i].bytes, call->args[i].len) == 0;
    }
    reply_integer(call->client, removed);
}

/* Unlike a get, asking for the time left does not save a key from eviction. */
static void exists(const struct call *call) {
    int64_t found = 0;
    for (size_t i = 0; i < call->count; i++) {
        struct word key = call->args[i];
        gyre_ns left;
        found += gyre_cache_remaining(&left, call->store, key.bytes, key.len) == 0;
    }
    reply_integer(call->client, found);
}

static void dbsize(const struct call *call) {
    gyre_cache_counts counts;
    gyre_cache_stats(&counts, call->store);
    reply_integer(call->client, (int64_t)counts.entries);
}

/* ---- Lifetimes ---- */

struct conditions {
    bool has_none, has_one, longer, shorter;
};

/* Reads what follows EXPIRE's key and time. Replies if it cannot. */
static bool read_conditions(struct conditions *only_if, const struct call *call) {
    for (size_t i = 2; i < call->count; i++) {
        struct word word = call->args[i];
        if (is_word(word, "nx")) {
            only_if->has_none = true;
        } else if (is_word(word, "xx")) {
            only_if->has_one = true;
        } else if (is_word(word, "gt")) {
            only_if->longer = true;
        } else if (is_word(word, "lt")) {
            only_if->shorter = true;
        } else {
            reply_error(call->client, "Unsupported option %.*s", shown(word), word.bytes);
            return false;
        }
    }
    if (only_if->has_none && (only_if->has_one || only_if->longer || only_if->shorter)) {
        reply_error(call->client,
                    "NX and XX, GT or LT options at the same time are not compatible");
        return false;
    }
    if (only_if->longer && only_if->shorter) {
        reply_error(call->client, "GT and LT options at the same time are not compatible");
        return false;
    }
    return true;
}

static bool are_met(struct conditions only_if, gyre_ns left, gyre_ns ttl) {
    return (!only_if.has_none || left == GYRE_NEVER) && (!only_if.has_one || left != GYRE_NEVER) &&
           (!only_if.longer || ttl > left) && (!only_if.shorter || ttl < left);
}

static void expire_in(const struct call *call, gyre_ns unit) {
    struct word key = call->args[0];
    struct conditions only_if = {0};
    int64_t least = INT64_MIN / (unit / GYRE_MS(1)); /* Redis counts in 64-bit milliseconds */
    gyre_ns ttl, left;
    if (!read_conditions(&only_if, call) || !read_ttl(&ttl, call, call->args[1], unit, least)) {
        return;
    }
    if (gyre_cache_remaining(&left, call->store, key.bytes, key.len) < 0 ||
        !are_met(only_if, left, ttl)) {
        reply_integer(call->client, 0);
        return;
    }
    int error = ttl > 0 ? gyre_cache_set_ttl(call->store, key.bytes, key.len, ttl)
                        : gyre_cache_remove(call->store, key.bytes, key.len);
    reply_integer(call->client, error == 0);
}

static void expire(const struct call *call) {
    expire_in(call, GYRE_SEC(1));
}

static void pexpire(const struct call *call) {
    expire_in(call, GYRE_MS(1));
}

/* Rounded up; or -1 for a key that stays, and -2 for a missing one. */
static int64_t milliseconds_left(const struct call *call) {
    gyre_ns left;
    if (gyre_cache_remaining(&left, call->store, call->args[0].bytes, call->args[0].len) < 0) {
        return -2;
    }
    return left == GYRE_NEVER ? -1 : (left - 1) / GYRE_MS(1) + 1;
}

static void ttl(const struct call *call) {
    int64_t left = milliseconds_left(call);
    reply_integer(call->client, left < 0 ? left : (left + 500) / 1000);
}

static void pttl(const struct call *call) {
    reply_integer(call->client, milliseconds_left(call));
}

const struct handler key_commands[] = {
    {"get", 1, 1, .run = get},
    {"set", 2, SIZE_MAX, .run = set},
    {"del", 1, SIZE_MAX, .run = del},
    {"exists", 1, SIZE_MAX, .run = exists},
    {"dbsize", 0, 0, .run = dbsize},
    {"expire", 2, SIZE_MAX, .run = expire},
    {"pexpire", 2, SIZE_MAX, .run = pexpire},
    {"ttl", 1, 1, .run = ttl},
    {"pttl", 1, 1, .run = pttl},
    {0},
};
