/* gyre-fetch: downloads many URLs at once, with libcurl on a gyre loop. */
#include "curl_adapter.h"
#include "flags.h"
#include "serve.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct batch {
    struct curl_adapter curl;
    char **urls;
    size_t count, started, running, failed;
    size_t parallel;
    gyre_ns timeout;
    const char *folder; /* NULL to drop the bodies */
};

struct download {
    const char *url;
    size_t size;
    FILE *file;
    int file_errno;
    char *path, *partial_path; /* the file gets its real name only once it is whole */
    char error[CURL_ERROR_SIZE];
};

/* ---- Files. Writing them blocks the loop, which a server would leave to a job. ---- */

static bool open_file(struct download *download, const char *folder, size_t number) {
    if (asprintf(&download->path, "%s/%zu", folder, number) < 0 ||
        asprintf(&download->partial_path, "%s.part", download->path) < 0) {
        die("out of memory");
    }
    download->file = fopen(download->partial_path, "we");
    download->file_errno = download->file ? 0 : errno;
    return download->file != NULL;
}

static size_t on_body(char *bytes, size_t one, size_t len, void *data) {
    struct download *download = data;
    if (download->file && fwrite(bytes, one, len, download->file) < len) {
        download->file_errno = errno;
        return 0;
    }
    download->size += len;
    return len;
}

static void close_file(struct download *download, bool whole) {
    if (fclose(download->file) != 0 ||
        (whole && rename(download->partial_path, download->path) != 0)) {
        download->file_errno = errno;
    }
    if (!whole || download->file_errno) {
        remove(download->partial_path);
    }
}

/* ---- Downloads ---- */

static void finish(struct batch *batch, struct download *download, CURLcode result) {
    if (download->file) {
        close_file(download, result == CURLE_OK);
    }
    if (download->file_errno) {
        complain("%s: cannot write %s: %s", download->url, download->path,
                 strerror(download->file_errno));
        batch->failed++;
    } else if (result != CURLE_OK) {
        complain("%s: %s", download->url,
                 download->error[0] ? download->error : curl_easy_strerror(result));
        batch->failed++;
    } else {
        printf("%zu %s\n", download->size, download->url);
    }
    free(download->path);
    free(download->partial_path);
    free(download);
}

static void check(const struct curl_adapter *curl, CURLMcode result) {
    if (curl->watch_error < 0) {
        die("cannot watch a socket: %s", strerror(-curl->watch_error));
    }
    if (result != CURLM_OK) {
        die("libcurl failed: %s", curl_multi_strerror(result));
    }
}

/* Rounds up, since to libcurl 0 means no limit. */
static long milliseconds(gyre_ns timeout) {
    return timeout > GYRE_MS(INT_MAX) ? 0 : (long)((timeout + GYRE_MS(1) - 1) / GYRE_MS(1));
}

static void start_next(struct batch *batch) {
    struct download *download = calloc(1, sizeof *download);
    if (!download) {
        die("out of memory");
    }
    download->url = batch->urls[batch->started++];
    if (batch->folder && !open_file(download, batch->folder, batch->started)) {
        finish(batch, download, CURLE_WRITE_ERROR);
        return;
    }
    CURL *easy = curl_easy_init();
    if (!easy || curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK) {
        die("cannot set up libcurl");
    }
    curl_easy_setopt(easy, CURLOPT_URL, download->url);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, milliseconds(batch->timeout));
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, download->error);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, download);
    check(&batch->curl, curl_multi_add_handle(batch->curl.multi, easy));
    batch->running++;
}

static void fill_slots(struct batch *batch) {
    while (batch->running < batch->parallel && batch->started < batch->count) {
        start_next(batch);
    }
    if (batch->running == 0) {
        gyre_loop_stop(batch->curl.loop);
    }
}

static void on_progress(struct curl_adapter *curl, CURLMcode result) {
    struct batch *batch = curl->data;
    check(curl, result);
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(curl->multi, &left));) {
        CURL *easy = message->easy_handle;
        CURLcode outcome = message->data.result;
        void *download;
        curl_easy_getinfo(easy, CURLINFO_PRIVATE, &download);
        curl_multi_remove_handle(curl->multi, easy);
        curl_easy_cleanup(easy);
        finish(batch, download, outcome);
        batch->running--;
    }
    fill_slots(batch);
}

/* ---- The program ---- */

static const char summary[] =
    "Downloads HTTP and HTTPS URLs at once, and prints each one's size as it completes.\n"
    "Exits 1 if any failed. Durations read like 250ms, 1.5s, 2m or never.";

static void configure(struct batch *batch, int argc, char **argv) {
    const struct flag flags[] = {
        {"output", "FOLDER", "save the bodies as FOLDER/1, FOLDER/2, ..., replacing those files",
         .text = &batch->folder},
        {"parallel", "N", "downloads at a time", "200", .count = &batch->parallel},
        {"timeout", "DURATION", "limit for each download", "60s", .timeout = &batch->timeout},
        {0},
    };
    int first = parse_command_line(argc, argv, &(struct command){summary, "URL...", flags});
    batch->urls = argv + first;
    batch->count = (size_t)(argc - first);
    if (batch->parallel == 0) {
        die("--parallel must be at least 1");
    }
    if (batch->count == 0) {
        die("no URL given; see --help");
    }
    if (batch->folder && mkdir(batch->folder, 0777) < 0 && errno != EEXIST) {
        die("cannot make the folder '%s': %s", batch->folder, strerror(errno));
    }
}

int main(int argc, char **argv) {
    struct batch batch = {.curl = {.on_progress = on_progress, .data = &batch}};
    configure(&batch, argc, argv);
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* into a pipe too, each line as its download ends */
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        die("cannot set up libcurl");
    }
    batch.curl.loop = make_loop(GYRE_CLOCK_MONOTONIC);
    batch.curl.multi = curl_multi_init();
    if (!batch.curl.multi) {
        die("out of memory");
    }
    curl_adapter_attach(&batch.curl);

    fill_slots(&batch);
    int error = gyre_loop_run(batch.curl.loop);
    if (error < 0) {
        die("the loop failed: %s", strerror(-error));
    }

    curl_multi_cleanup(batch.curl.multi);
    gyre_loop_free(batch.curl.loop);
    curl_global_cleanup();
    flush_output();
    return batch.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
