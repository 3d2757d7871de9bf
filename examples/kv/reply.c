#include "reply.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void reply_bytes(struct client *client, const char *bytes, size_t len) {
    if (gyre_conn_write(client->conn, bytes, len) < 0) {
        gyre_conn_abort(client->conn);
    }
}

void reply(struct client *client, const char *text) {
    reply_bytes(client, text, strlen(text));
}

/* Built from its end, since snprintf would cost as much as finding the key. */
static void reply_number(struct client *client, char marker, int64_t number) {
    char line[sizeof ":-9223372036854775808\r\n"];
    char *end = line + sizeof line, *start = end;
    *--start = '\n';
    *--start = '\r';
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (number < 0) {
        *--start = '-';
    }
    *--start = marker;
    reply_bytes(client, start, (size_t)(end - start));
}

void reply_integer(struct client *client, int64_t number) {
    reply_number(client, ':', number);
}

void reply_bulk(struct client *client, const char *bytes, size_t len) {
    reply_number(client, '$', (int64_t)len);
    reply_bytes(client, bytes, len);
    reply(client, "\r\n");
}

void reply_string(struct client *client, const char *text) {
    reply_bulk(client, text, strlen(text));
}

void reply_error(struct client *client, const char *format, ...) {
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
    reply(client, "-ERR ");
    reply(client, line);
    reply(client, "\r\n");
}

void reply_null(struct client *client) {
    reply(client, client->resp3 ? "_\r\n" : "$-1\r\n");
}

void reply_document(struct client *client, const char *text, size_t len) {
    if (!client->resp3) {
        reply_bulk(client, text, len);
        return;
    }
    reply_number(client, '=', (int64_t)(strlen("txt:") + len));
    reply(client, "txt:");
    reply_bytes(client, text, len);
    reply(client, "\r\n");
}

void reply_map(struct client *client, int64_t pairs) {
    reply_number(client, client->resp3 ? '%' : '*', client->resp3 ? pairs : 2 * pairs);
}

int shown(struct word word) {
    return word.len < MAX_SHOWN ? (int)word.len : MAX_SHOWN;
}
