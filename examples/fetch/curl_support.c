#include "curl_support.h"
#include "flags.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

enum {
    /* A file; an IPv4 and an IPv6 attempt, each with its watcher's duplicate; the duplicates of
     * stopped watchers, which close a turn later; and an idle connection kept for reuse. */
    DESCRIPTORS_PER_TRANSFER = 8,
    SPARE_DESCRIPTORS = 32, /* the standard streams, the loop's and libcurl's own */
};

void curl_check(const struct curl_adapter *adapter, CURLMcode result) {
    if (adapter->watch_error < 0) {
        die("cannot watch a socket: %s", strerror(-adapter->watch_error));
    }
    if (result != CURLM_OK) {
        die("libcurl failed: %s", curl_multi_strerror(result));
    }
}

void curl_limit_time(CURL *easy, gyre_ns timeout) {
    /* Rounds up, since to libcurl 0 means no limit. */
    long milliseconds =
        timeout > GYRE_MS(INT_MAX) ? 0 : (long)((timeout + GYRE_MS(1) - 1) / GYRE_MS(1));
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, milliseconds);
    /* Otherwise a transfer that ends during its lookup blocks the loop until getaddrinfo returns.
     * With this, the lookup's thread is left to finish and clean up by itself. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
}

size_t curl_limit_transfers(CURLM *multi, size_t wanted) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0) {
        die("cannot read the limit on open files: %s", strerror(errno));
    }
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0) {
        files.rlim_cur = files.rlim_max;
    }
    rlim_t fitting = 1;
    if (files.rlim_cur > SPARE_DESCRIPTORS + DESCRIPTORS_PER_TRANSFER) {
        fitting = (files.rlim_cur - SPARE_DESCRIPTORS) / DESCRIPTORS_PER_TRANSFER;
    }
    size_t count = wanted > fitting ? (size_t)fitting : wanted;
    /* By default libcurl keeps up to four idle connections for each transfer. */
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)count);
    return count;
}
