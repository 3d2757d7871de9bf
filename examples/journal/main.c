/* gyre-journal: a small durable log. It shows files as connections, shared syncs, and connections
 * that move to the loop which owns their state, so that nothing needs a lock. */
#include "client.h"
#include "flags.h"
#include "secure.h"
#include "serve.h"
#include "topic.h"

#include <signal.h>
#include <stdlib.h>

enum {
    MOST_TOPICS = 10000
};

/* The first signal drains, and a second cuts the drain short. */
static void shut_down(gyre_loop *loop, int number, void *group) {
    (void)loop;
    (void)number;
    static bool is_draining;
    if (is_draining) {
        gyre_group_stop(group);
    }
    is_draining = true;
    gyre_group_drain(group, GYRE_SEC(30));
}

static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
        .on_draining = client_drain,
        .inherit = "*", /* sockets from a supervisor take the place of the address */
    };
    gyre_address bound;
    check_listen(gyre_group_listen(&bound, group, address, conn, &options), address);

    gyre_loop *first = gyre_group_loop(group, 0);
    check_serving(gyre_signal_start(NULL, first, SIGINT, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGTERM, shut_down, group));
    check_serving(secure_reload_on_sighup(first));
    check_serving(gyre_group_start(group));
    announce(first, &bound);
    log_notify_error(gyre_notify_ready());
    check_serving(gyre_group_join(group));
    if (gyre_group_timed_out(group)) {
        complain("the drain ran out of time, and the remaining clients were cut off");
    }
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) {
        die("out of memory");
    }
    return memory;
}

static const char summary[] =
    "A durable log. A client's first line names a topic. Each further line is appended to\n"
    "DIR/TOPIC and, once it is durable, is answered with its line number in that file.";

int main(int argc, char **argv) {
    const char *address, *dir = NULL;
    struct tls_flags tls = {0};
    size_t threads, max_topics;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:7070",
         .text = &address},
        {"dir", "DIR", "the folder of the topics' files; made if it is missing", .text = &dir},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        {"max-topics", "N", "topics in use at once on each loop", "1000", .count = &max_topics},
        TLS_FLAGS(tls),
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});
    if (!dir) {
        die("--dir is required");
    }
    if (max_topics == 0 || max_topics > MOST_TOPICS) {
        die("--max-topics %zu: must be from 1 to %d", max_topics, MOST_TOPICS);
    }

    gyre_group *group = NULL;
    check_loop(gyre_group_new(&group, prepare_for_threads(threads), NULL));
    gyre_conn_options conn = client_options(group);
    apply_tls_flags(&conn, &tls);

    int folder = disk_open_folder(dir);
    threads = gyre_group_size(group);
    struct topics *topics = allocate(threads, sizeof *topics);
    struct topic *all = allocate(threads * max_topics, sizeof *all);
    for (size_t i = 0; i < threads; i++) {
        topics[i] = (struct topics){folder, max_topics, all + i * max_topics};
        gyre_loop_set_data(gyre_group_loop(group, i), &topics[i]);
    }
    serve(group, address, &conn);
    gyre_group_free(group);
    free(all);
    free(topics);
    secure_free();
    return EXIT_SUCCESS;
}
