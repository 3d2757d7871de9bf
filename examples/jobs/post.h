/* HTTP POST requests, through libcurl on the loop. */
#ifndef JOBS_POST_H
#define JOBS_POST_H

#include "curl_adapter.h"

/* What is to be sent. All of it may be hostile, and all of it is copied. */
struct post_request {
    const char *url, *idempotency_key, *content_type, *body;
};

/* Starts as zeroes, and must stay in place while it runs. */
struct post {
    void *data;                  /* yours */
    char error[CURL_ERROR_SIZE]; /* why it failed, in printable ASCII */

    CURL *easy;
    CURLU *url;
    struct curl_slist *headers;
    size_t reply_size;
};

struct poster {
    gyre_ns timeout;
    const char *proxy, *ca_file; /* each may be NULL */

    /* `accepted` means that the receiver answered with a 2xx status. */
    void (*on_done)(struct post *post, bool accepted);

    struct curl_adapter curl; /* private */
};

/* Call it with the public fields set, before any thread is made. Returns how many of `wanted`
 * requests can run at once within the limit on open files. */
size_t poster_open(struct poster *poster, gyre_loop *loop, size_t wanted);

/* Call it once no request runs, and before the loop is freed. */
void poster_close(struct poster *poster);

/* Returns false, with `error` set, if this request can never be sent. Otherwise on_done follows. */
bool post_start(struct poster *poster, struct post *post, const struct post_request *request);

/* Breaks off a request that runs. on_done is not called. */
void post_cancel(struct poster *poster, struct post *post);

#endif
