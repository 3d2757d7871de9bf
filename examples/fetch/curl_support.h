/* What gyre-fetch and gyre-jobs both need around the adapter. Each exits with one line if it fails.
 */
#ifndef FETCH_CURL_SUPPORT_H
#define FETCH_CURL_SUPPORT_H

#include "curl_adapter.h"

/* Takes the result of a call on the adapter's multi handle. */
void curl_check(const struct curl_adapter *adapter, CURLMcode result);

/* Limits the whole transfer, its name lookup included. GYRE_NEVER means no limit. */
void curl_limit_time(CURL *easy, gyre_ns timeout);

/* Raises the limit on open files as far as it goes, and returns how many of `wanted` transfers fit
 * in it at once: at least one. */
size_t curl_limit_transfers(CURLM *multi, size_t wanted);

#endif
