/* gyre-fetch: downloads many URLs at once, with libcurl on a gyre loop. */
#include "curl_support.h"
#include "endings.h"
#include "flags.h"
#include "part_file.h"
#include "serve.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    size_t number; /* from 1 */
    size_t size;
    struct part_file file;
    char error[CURL_ERROR_SIZE];
};

/* ---- Downloads ---- */

static size_t on_body(char *bytes, size_t one, size_t len, void *data) {
    (void)one;
    struct download *download = data;
    if (download->file.stream && !part_file_write(&download->file, bytes, len)) {
        return 0;
    }
    download->size += len;
    return len;
}

static void finish(struct batch *batch, struct download *download, CURLcode result) {
    part_file_close(&download->file, result == CURLE_OK);
    bool failed = download->file.error || result != CURLE_OK;
    await_room(failed ? STDERR_FILENO : STDOUT_FILENO);
    if (download->file.error) {
        complain("%s: cannot write %s/%zu: %s", download->url, batch->folder, download->number,
                 strerror(download->file.error));
    } else if (failed) {
        complain("%s: %s", download->url,
                 download->error[0] ? download->error : curl_easy_strerror(result));
    } else {
        printf("%zu %s\n", download->size, download->url);
        flush_output();
    }
    batch->failed += failed;
    free(download);
}

static void start_next(struct batch *batch) {
    struct download *download = calloc(1, sizeof *download);
    if (!download) {
        die("out of memory");
    }
    download->url = batch->urls[batch->started++];
    download->number = batch->started;
    if (batch->folder && !part_file_open(&download->file, batch->folder, download->number)) {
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
    curl_limit_time(easy, batch->timeout);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, download->error);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, download);
    curl_check(&batch->curl, curl_multi_add_handle(batch->curl.multi, easy));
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
    curl_check(curl, result);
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
        {"parallel", "N", "downloads at a time, if the limit on open files allows", "200",
         .count = &batch->parallel},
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
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        die("cannot set up libcurl");
    }
    check_loop(gyre_loop_new(&batch.curl.loop, NULL));
    batch.curl.multi = curl_multi_init();
    if (!batch.curl.multi) {
        die("out of memory");
    }
    curl_adapter_attach(&batch.curl);
    batch.parallel = curl_limit_transfers(batch.curl.multi, batch.parallel);
    clean_up_at_any_ending(batch.curl.loop, part_file_discard_all);

    fill_slots(&batch);
    int error = gyre_loop_run(batch.curl.loop);
    if (error < 0) {
        die("the loop failed: %s", gyre_strerror(error));
    }

    curl_multi_cleanup(batch.curl.multi);
    gyre_loop_free(batch.curl.loop);
    curl_global_cleanup();
    return batch.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
