#include "curl_adapter.h"

/* ---- From the loop to libcurl ---- */

static void act(struct curl_adapter *adapter, curl_socket_t fd, int readiness) {
    int running;
    CURLMcode result = curl_multi_socket_action(adapter->multi, fd, readiness, &running);
    adapter->on_progress(adapter, result);
}

static void on_ready(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)watch;
    /* Errors come as readiness too, and libcurl's own read or write then names the cause. */
    act(data, fd,
        (events & GYRE_WATCH_READ ? CURL_CSELECT_IN : 0) |
            (events & GYRE_WATCH_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    act(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

/* ---- From libcurl to the loop ---- */

static int set_watch(CURL *easy, curl_socket_t fd, int wanted, void *data, void *socket_data) {
    (void)easy;
    struct curl_adapter *adapter = data;
    gyre_watch *watch = socket_data;
    if (wanted == CURL_POLL_REMOVE) {
        gyre_watch_stop(watch);
        return 0;
    }
    unsigned events = (wanted & CURL_POLL_IN ? GYRE_WATCH_READ : 0U) |
                      (wanted & CURL_POLL_OUT ? GYRE_WATCH_WRITE : 0U);
    int error = watch ? gyre_watch_change(watch, events)
                      : gyre_watch_start(&watch, adapter->loop, fd, events, on_ready, adapter);
    if (error < 0) {
        adapter->watch_error = error;
        return -1;
    }
    curl_multi_assign(adapter->multi, fd, watch);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *data) {
    (void)multi;
    struct curl_adapter *adapter = data;
    if (milliseconds < 0) {
        gyre_timer_stop(adapter->loop, &adapter->timer);
    } else {
        gyre_timer_start(adapter->loop, &adapter->timer, GYRE_MS(milliseconds));
    }
    return 0;
}

void curl_adapter_attach(struct curl_adapter *adapter) {
    adapter->watch_error = 0;
    gyre_timer_init(&adapter->timer, on_timer, adapter);
    curl_multi_setopt(adapter->multi, CURLMOPT_SOCKETFUNCTION, set_watch);
    curl_multi_setopt(adapter->multi, CURLMOPT_SOCKETDATA, adapter);
    curl_multi_setopt(adapter->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(adapter->multi, CURLMOPT_TIMERDATA, adapter);
}
