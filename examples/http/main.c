/* gyre-http: a keep-alive, pipelining HTTP/1.1 server. session.c is the place to start reading. */
#include "files.h"
#include "flags.h"
#include "reply.h"
#include "serve.h"
#include "session.h"

static const char summary[] = "Serves HTTP/1.1. Durations read like 250ms, 1.5s, 2m or never.\n"
                              "SIGUSR2 restarts the program without losing a client.\n\n"
                              "  GET /            hello\n"
                              "  GET /delay/MS    a reply after MS milliseconds\n"
                              "  GET /bytes/N     N bytes, streamed\n"
                              "  GET /files/PATH  a file from --root\n"
                              "  GET /peer        the client's address\n"
                              "  GET /metrics     every loop's statistics, for Prometheus";

int main(int argc, char **argv) {
    struct service service = {.on_draining = session_drain, .restart.arguments = argv};
    struct session_settings settings;
    size_t threads;
    const char *root = NULL;
    bool accept_proxy = false;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:8080",
         .text = &service.address},
        {"idle", "DURATION", "close a client that stalls this long", "60s",
         .timeout = &settings.idle_timeout},
        {"header-timeout", "DURATION", "limit from a request's first byte to its last header",
         "10s", .timeout = &settings.header_timeout},
        {"drain", "DURATION", "time to finish replies after SIGINT or SIGTERM", "30s",
         .duration = &service.drain_time},
        {"grace", "DURATION", "in a drain, wait this long for a client's next request", "250ms",
         .duration = &settings.grace},
        {"restart-timeout", "DURATION", "time for the new process to be serving after SIGUSR2",
         "10s", .timeout = &service.restart.timeout},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        {"root", "DIR", "serve the files below this folder as /files/PATH", .text = &root},
        {"accept-proxy", NULL, "require a PROXY protocol header from every client",
         .on = &accept_proxy},
        {"defer-accept", NULL,
         "leave a new client to the kernel until it speaks, for up to a second",
         .on = &service.defer_accept},
        TLS_FLAGS(service),
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});
    settings.root = root ? files_open_root(root) : -1;
    service.conn = session_options(&settings);
    service.conn.filters[0] = accept_proxy ? gyre_proxy_filter() : NULL;

    reply_init();
    gyre_group *group = make_group(threads);
    settings.group = group;
    return serve(group, &service);
}
