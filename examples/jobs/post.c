#include "post.h"
#include "curl_support.h"
#include "flags.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Only the status matters. A short reply is read to its end, so the connection can be used again.
 */
enum {
    MAX_REPLY_SIZE = 64 * 1024
};

static void *allocated(void *memory) {
    if (!memory) {
        die("out of memory");
    }
    return memory;
}

/* ---- Building a request ---- */

/* Whether the text would arrive unchanged as a header's value. */
static bool fits_in_header(const char *text) {
    size_t length = strlen(text);
    for (size_t i = 0; i < length; i++) {
        if (iscntrl((unsigned char)text[i])) {
            return false;
        }
    }
    return length > 0 && text[0] != ' ' && text[length - 1] != ' ';
}

/* A key that does not fit goes as %"...", percent-encoded. So does one that begins like that, or
 * two jobs could share a key and the receiver would drop one of them. */
static char *key_as_header_value(const char *key) {
    if (fits_in_header(key) && strncmp(key, "%\"", 2) != 0) {
        return allocated(strdup(key));
    }
    char *escaped = allocated(curl_easy_escape(NULL, key, 0));
    char *value;
    if (asprintf(&value, "%%\"%s\"", escaped) < 0) {
        die("out of memory");
    }
    curl_free(escaped);
    return value;
}

static void add_header(struct post *post, const char *name, const char *value) {
    char *line;
    if (asprintf(&line, "%s: %s", name, value) < 0) {
        die("out of memory");
    }
    post->headers = allocated(curl_slist_append(post->headers, line));
    free(line);
}

static bool refuse(struct post *post, const char *why, const char *detail) {
    (void)snprintf(post->error, sizeof post->error, "%s%s", why, detail);
    curl_url_cleanup(post->url);
    post->url = NULL;
    return false;
}

static bool check_request(struct post *post, const struct post_request *request) {
    if (!fits_in_header(request->content_type)) {
        return refuse(post, "content_type is empty, or has a control character or an outer space",
                      "");
    }
    if (strpbrk(request->url, " \t\r\n")) {
        return refuse(post, "the URL has a space or a line break in it", "");
    }
    if (strncasecmp(request->url, "http://", 7) != 0 &&
        strncasecmp(request->url, "https://", 8) != 0) {
        return refuse(post, "the URL must begin with http:// or https://", "");
    }
    post->url = allocated(curl_url());
    CURLUcode result = curl_url_set(post->url, CURLUPART_URL, request->url, 0);
    if (result != CURLUE_OK) {
        return refuse(post, "the URL is not valid: ", curl_url_strerror(result));
    }
    return true;
}

static size_t on_reply(char *bytes, size_t one, size_t length, void *data) {
    (void)bytes;
    (void)one;
    struct post *post = data;
    post->reply_size += length;
    return post->reply_size <= MAX_REPLY_SIZE ? length : 0;
}

#define SET(easy, option, value) check_option(#option, curl_easy_setopt(easy, option, value))

static void check_option(const char *name, CURLcode result) {
    if (result != CURLE_OK) {
        die("libcurl refuses %s: %s", name, curl_easy_strerror(result));
    }
}

static void set_route(const struct poster *poster, CURL *easy) {
    SET(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    /* The environment's proxy settings have no say. Redirects are not followed, by default. */
    SET(easy, CURLOPT_PROXY, poster->proxy ? poster->proxy : "");
    SET(easy, CURLOPT_NOPROXY, "");
    if (poster->ca_file) {
        SET(easy, CURLOPT_CAINFO, poster->ca_file);
    }
    /* While it has a folder of authorities too, libcurl parses their file again for each
     * connection, and the loop waits for that. */
    char *ca_file = NULL;
    curl_easy_getinfo(easy, CURLINFO_CAINFO, &ca_file);
    if (poster->ca_file || ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

bool post_start(struct poster *poster, struct post *post, const struct post_request *request) {
    if (!check_request(post, request)) {
        return false;
    }
    char *key = key_as_header_value(request->idempotency_key);
    add_header(post, "Idempotency-Key", key);
    free(key);
    add_header(post, "Content-Type", request->content_type);
    add_header(post, "Expect", ""); /* or a large body waits a second for permission */

    CURL *easy = post->easy = allocated(curl_easy_init());
    set_route(poster, easy);
    curl_limit_time(easy, poster->timeout);
    SET(easy, CURLOPT_CURLU, post->url);
    SET(easy, CURLOPT_USERAGENT, "gyre-jobs");
    SET(easy, CURLOPT_HTTPHEADER, post->headers);
    SET(easy, CURLOPT_POSTFIELDSIZE, (long)strlen(request->body));
    SET(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    SET(easy, CURLOPT_HEADERFUNCTION, on_reply);
    SET(easy, CURLOPT_HEADERDATA, post);
    SET(easy, CURLOPT_WRITEFUNCTION, on_reply);
    SET(easy, CURLOPT_WRITEDATA, post);
    SET(easy, CURLOPT_ERRORBUFFER, post->error);
    SET(easy, CURLOPT_PRIVATE, post);
    SET(easy, CURLOPT_NOSIGNAL, 1L);
    curl_check(&poster->curl, curl_multi_add_handle(poster->curl.multi, easy));
    return true;
}

/* ---- Ending one ---- */

void post_cancel(struct poster *poster, struct post *post) {
    curl_multi_remove_handle(poster->curl.multi, post->easy);
    curl_easy_cleanup(post->easy);
    curl_url_cleanup(post->url);
    curl_slist_free_all(post->headers);
}

/* libcurl's message can quote the peer, in bytes that the database would refuse to store. */
static void explain(struct post *post, long status, CURLcode result) {
    if (status >= 200) {
        (void)snprintf(post->error, sizeof post->error, "HTTP status %ld%s", status,
                       status / 100 == 3 ? "; redirects are not followed" : "");
    } else if (!post->error[0]) {
        (void)snprintf(post->error, sizeof post->error, "%s",
                       result == CURLE_OK ? "no final HTTP status" : curl_easy_strerror(result));
    }
    for (char *each = post->error; *each; each++) {
        if (!isprint((unsigned char)*each)) {
            *each = '?';
        }
    }
}

static void on_progress(struct curl_adapter *curl, CURLMcode multi_result) {
    struct poster *poster = curl->data;
    curl_check(curl, multi_result);
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(curl->multi, &left));) {
        CURLcode result = message->data.result;
        void *post;
        long status = 0;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &post);
        curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE, &status);
        post_cancel(poster, post);
        explain(post, status, result);
        poster->on_done(post, status / 100 == 2);
    }
}

static void check_proxy(const char *proxy) {
    CURLU *url = allocated(curl_url());
    CURLUcode result =
        curl_url_set(url, CURLUPART_URL, proxy, CURLU_DEFAULT_SCHEME | CURLU_NON_SUPPORT_SCHEME);
    curl_url_cleanup(url);
    if (result != CURLUE_OK) {
        die("--proxy is not a URL: %s", curl_url_strerror(result));
    }
}

size_t poster_open(struct poster *poster, gyre_loop *loop, size_t wanted) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        die("cannot set up libcurl");
    }
    if (poster->proxy) {
        check_proxy(poster->proxy);
    }
    poster->curl = (struct curl_adapter){
        .loop = loop,
        .multi = allocated(curl_multi_init()),
        .on_progress = on_progress,
        .data = poster,
    };
    curl_adapter_attach(&poster->curl);
    return curl_limit_transfers(poster->curl.multi, wanted);
}

void poster_close(struct poster *poster) {
    curl_multi_cleanup(poster->curl.multi);
    curl_global_cleanup();
}
