/* Writes the replies of the Redis protocol. A client whose reply cannot be queued is cut off, as it
 * would otherwise match later replies to the wrong requests. */
#ifndef EXAMPLES_KV_REPLY_H
#define EXAMPLES_KV_REPLY_H

#include "client.h"

/* `text` is in the protocol's form already, such as "+OK\r\n". */
void reply(struct client *client, const char *text);

void reply_integer(struct client *client, int64_t number);
void reply_bulk(struct client *client, const char *bytes, size_t len);
void reply_string(struct client *client, const char *text);

/* One line, whatever the arguments contain. */
__attribute__((format(printf, 2, 3))) void reply_error(struct client *client, const char *format,
                                                       ...);

/* The rest differ between RESP2 and RESP3. */
void reply_null(struct client *client);
void reply_document(struct client *client, const char *text, size_t len);
void reply_map(struct client *client, int64_t pairs); /* each name and value must follow */

enum {
    MAX_SHOWN = 128
};

/* For "%.*s": how much of a client's word an error repeats. */
int shown(struct word word);

#endif
