/* Runs the manual's listings that have no main, for test_recipes_server.py.
 *
 * Usage: recipes_server RECIPE ARGUMENT. One that serves prints its port first. */
#include "recipes.h"

#include <fcntl.h>
#include <sys/stat.h>

static void serve_file(gyre_conn *conn) {
    struct stat status;
    int fd = open(gyre_conn_context(conn), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || send_file(conn, fd, (uint64_t)status.st_size) < 0) {
        abort();
    }
    gyre_conn_close(conn);
}

static void publish_to_three(gyre_conn *conn) {
    static gyre_conn *subscribers[3];
    static size_t count;
    const char *text = gyre_conn_context(conn);
    subscribers[count++] = conn;
    if (count == 3 && publish(subscribers, count, text, strlen(text)) < 0) {
        abort();
    }
}

static size_t add_one(gyre_conn *conn, const void *bytes, size_t len) {
    (void)len;
    unsigned char next = (unsigned char)(*(const unsigned char *)bytes + 1);
    if (gyre_conn_write(conn, &next, 1) < 0) {
        abort();
    }
    return 1;
}

static int serve(gyre_loop *loop, gyre_conn_options options) {
    gyre_listener *listener;
    int error = gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL);
    if (error < 0) {
        return error;
    }
    printf("%d\n", gyre_listener_port(listener));
    return gyre_loop_run(loop);
}

/* One client sends a header, and then a byte a second. Prints when it is dropped. */
static int trickle(gyre_loop *loop) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
        return -errno;
    }
    gyre_conn_options options = upload_options(stdout);
    int error = gyre_conn_adopt(NULL, loop, ends[0], &options);
    for (const char *text = "header\nbody"; error == 0 && gyre_loop_alive(loop); text = ".") {
        error = send(ends[1], text, strlen(text), MSG_NOSIGNAL) < 0
                    ? -errno
                    : gyre_loop_advance(loop, GYRE_SEC(1));
    }
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    printf(" too_slow=%" PRIu64 "\n", stats.closes[GYRE_CLOSE_TOO_SLOW]);
    close(ends[1]);
    return error;
}

/* Lets a year pass from `start`, and prints the local time of each run. */
static int pass_a_year(gyre_loop *loop, const char *start) {
    static gyre_timer timer;
    FILE *log = tmpfile();
    if (!log) {
        return -errno;
    }
    int error = gyre_loop_set_wall_time(loop, GYRE_SEC(strtoll(start, NULL, 10)));
    schedule_daily(loop, &timer, log);
    for (int hour = 0; hour < 365 * 24 && error == 0; hour++) {
        long logged = ftell(log);
        error = gyre_loop_advance(loop, GYRE_SEC(3600));
        time_t now = (time_t)(gyre_loop_wall_time(loop) / GYRE_SEC(1));
        struct tm local;
        if (ftell(log) > logged && localtime_r(&now, &local)) {
            printf("%d %02d:%02d\n", local.tm_yday, local.tm_hour, local.tm_min);
        }
    }
    (void)fclose(log);
    return error;
}

static int run(gyre_loop *loop, const char *recipe, char *argument) {
    if (strcmp(recipe, "file") == 0) {
        return serve(loop, (gyre_conn_options){.on_open = serve_file, .context = argument});
    }
    if (strcmp(recipe, "publish") == 0) {
        return serve(loop, (gyre_conn_options){.on_open = publish_to_three, .context = argument});
    }
    if (strcmp(recipe, "filter") == 0) {
        return serve(loop, (gyre_conn_options){.on_data = add_one, .filters = {&flip_filter}});
    }
    if (strcmp(recipe, "relay") == 0) {
        return serve(loop, proxy_options(argument));
    }
    if (strcmp(recipe, "sort") == 0) {
        int error = sort_into(stdout, loop, argument);
        return error < 0 ? error : gyre_loop_run(loop);
    }
    if (strcmp(recipe, "trickle") == 0) {
        return trickle(loop);
    }
    return strcmp(recipe, "daily") == 0 ? pass_a_year(loop, argument) : -EINVAL;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        return EXIT_FAILURE;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    bool is_virtual = strcmp(argv[1], "trickle") == 0 || strcmp(argv[1], "daily") == 0;
    gyre_loop_options options = {.clock = is_virtual ? GYRE_CLOCK_VIRTUAL : GYRE_CLOCK_MONOTONIC};
    gyre_loop *loop = NULL;
    int error = gyre_loop_new(&loop, &options);
    if (error == 0) {
        error = run(loop, argv[1], argv[2]);
    }
    gyre_loop_free(loop);
    if (error < 0) {
        (void)fprintf(stderr, "%s: %s\n", argv[1], strerror(-error));
    }
    return error < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
