/* Runs a libcurl multi handle on a gyre loop: its sockets on watchers, its timeouts on a timer. */
#ifndef FETCH_CURL_ADAPTER_H
#define FETCH_CURL_ADAPTER_H

#include <curl/curl.h>
#include <gyre/gyre.h>

struct curl_adapter {
    gyre_loop *loop;
    CURLM *multi;

    /* libcurl has worked, so curl_multi_info_read may have news. After any `result` but CURLM_OK
     * the multi handle is of no further use. */
    void (*on_progress)(struct curl_adapter *adapter, CURLMcode result);
    void *data; /* yours */

    int watch_error; /* why a socket could not be watched: a negative errno, else 0 */
    gyre_timer timer;
};

/* Call it with the first four fields set, before adding transfers. To end, call
 * curl_multi_cleanup and then gyre_loop_free; the adapter must stay in place until both return. */
void curl_adapter_attach(struct curl_adapter *adapter);

#endif
