/* gyre-supervise: keeps commands running, and prints their output a line at a time.
 *
 * Printing blocks, so a slow reader of our output holds the commands up and nothing piles up. */
#include "flags.h"
#include "serve.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "-._0123456789abcdefghijklmnopqrstuvwxyz"
#define LAST_OUTPUT_WAIT GYRE_SEC(1)

enum {
    LONGEST_LINE = 4096 /* longer ones are broken */
};

struct worker {
    char name[32];
    const char *command;
    gyre_process *process; /* NULL between runs */
    gyre_ns started;
    gyre_ns back_off;
    gyre_timer restart;
};

static struct {
    gyre_loop *loop;
    struct worker *workers;
    size_t count;
    size_t running;
    gyre_ns first_back_off, longest_back_off, stop_timeout;
    bool is_stopping;
    gyre_timer last_output;
} supervisor;

static void stop_all(void);

/* ---- Output ---- */

/* A command cannot forge another's prefix, or steer the terminal. */
static void print_line(const struct worker *worker, const unsigned char *line, size_t len) {
    len -= len > 0 && line[len - 1] == '\r';
    printf("%s | ", worker->name);
    for (size_t i = 0; i < len; i++) {
        bool is_control = (line[i] < ' ' && line[i] != '\t') || line[i] == 0x7f;
        putchar(is_control ? '?' : line[i]);
    }
    putchar('\n');
}

static void flush_lines(void) {
    if (fflush(stdout) != 0 && !supervisor.is_stopping) {
        complain("cannot write the output, so stopping");
        stop_all();
    }
}

static size_t print_lines(gyre_conn *conn, const void *bytes, size_t len) {
    const unsigned char *start = bytes;
    size_t left = len;
    for (;;) {
        const unsigned char *end =
            memchr(start, '\n', left > LONGEST_LINE ? LONGEST_LINE + 1 : left);
        if (!end && left <= LONGEST_LINE) {
            flush_lines();
            return len - left;
        }
        size_t line = end ? (size_t)(end - start) : LONGEST_LINE;
        print_line(gyre_conn_context(conn), start, line);
        start += line + (end != NULL);
        left -= line + (end != NULL);
    }
}

static void print_the_rest(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason;
    (void)error;
    const void *rest;
    size_t len = gyre_conn_peek(&rest, conn);
    if (len > 0) {
        print_line(gyre_conn_context(conn), rest, len);
        flush_lines();
    }
}

/* ---- Running and restarting ---- */

static void restart_later(struct worker *worker, const char *why) {
    if (gyre_loop_now(supervisor.loop) - worker->started >= supervisor.longest_back_off) {
        worker->back_off = supervisor.first_back_off; /* it ran well for a while */
    }
    complain("%s %s; starting it again in %g s", worker->name, why, (double)worker->back_off / 1e9);
    gyre_timer_start(supervisor.loop, &worker->restart, worker->back_off);
    worker->back_off = worker->back_off < supervisor.longest_back_off / 2
                           ? 2 * worker->back_off
                           : supervisor.longest_back_off;
}

/* Something that has left its command's process group may hold a pipe open for ever. */
static void wait_for_last_output(void) {
    if (supervisor.running == 0) {
        gyre_timer_start(supervisor.loop, &supervisor.last_output, LAST_OUTPUT_WAIT);
    }
}

static void exited(gyre_process *process, const gyre_exit *exit, void *context) {
    (void)process;
    struct worker *worker = context;
    char how[64];
    (void)snprintf(how, sizeof how, exit->signal ? "was killed by signal %d" : "exited with %d",
                   exit->signal ? exit->signal : exit->code);
    worker->process = NULL;
    supervisor.running--;
    if (supervisor.is_stopping) {
        complain("%s %s", worker->name, how);
        wait_for_last_output();
    } else {
        restart_later(worker, how);
    }
}

static void start(gyre_loop *loop, gyre_timer *timer) {
    struct worker *worker = timer->data;
    const gyre_conn_options output = {
        .on_data = print_lines, .on_close = print_the_rest, .context = worker};
    const gyre_spawn_options options = {
        .arguments = (const char *[]){"/bin/sh", "-c", worker->command, NULL},
        .fds = (const int[]){-1},
        .fd_count = 1,
        .pipes = {[STDOUT_FILENO] = &output, [STDERR_FILENO] = &output},
        .on_exit = exited,
        .context = worker,
        .kill_after = supervisor.stop_timeout,
        .own_group = true,
        .kill_group_on_exit = true, /* its workers would keep the port from the next run */
    };
    worker->started = gyre_loop_now(loop);
    int error = gyre_spawn(&worker->process, loop, &options);
    if (error < 0) {
        char why[128];
        (void)snprintf(why, sizeof why, "did not start: %s", gyre_strerror(error));
        restart_later(worker, why);
    }
    supervisor.running += error == 0;
}

/* ---- Stopping ---- */

static void stop_all(void) {
    supervisor.is_stopping = true;
    for (size_t i = 0; i < supervisor.count; i++) {
        gyre_timer_stop(supervisor.loop, &supervisor.workers[i].restart);
        if (supervisor.workers[i].process) {
            gyre_process_set_deadline(supervisor.workers[i].process, 0);
        }
    }
    wait_for_last_output();
}

/* Freeing the loop kills whatever is left. */
static void give_up_waiting(gyre_loop *loop, gyre_timer *timer) {
    (void)timer;
    gyre_loop_stop(loop);
}

static void on_signal(gyre_loop *loop, int number, void *data) {
    (void)number;
    (void)data;
    if (supervisor.is_stopping) {
        gyre_loop_stop(loop);
    }
    stop_all();
}

/* ---- Setting up ---- */

/* Upper case before `=` is left to the shell, as in PORT=80 ./server. */
static void add_worker(const char *operand) {
    struct worker *worker = &supervisor.workers[supervisor.count++];
    size_t name_length = strspn(operand, NAME_CHARACTERS);
    bool is_named = name_length > 0 && operand[name_length] == '=';
    if (is_named) {
        (void)snprintf(worker->name, sizeof worker->name, "%.*s", (int)name_length, operand);
    } else {
        (void)snprintf(worker->name, sizeof worker->name, "%zu", supervisor.count);
    }
    worker->command = is_named ? operand + name_length + 1 : operand;
    if (worker->command[strspn(worker->command, " \t\r\n")] == '\0') {
        die("command %s is empty", worker->name);
    }
    worker->back_off = supervisor.first_back_off;
    gyre_timer_init(&worker->restart, start, worker);
    gyre_timer_start(supervisor.loop, &worker->restart, 0);
}

int main(int argc, char **argv) {
    const struct flag flags[] = {
        {"back-off", "DURATION", "wait this long before a restart, and twice as long each time",
         "100ms", .duration = &supervisor.first_back_off},
        {"max-back-off", "DURATION", "the longest wait; a run this long resets it", "30s",
         .duration = &supervisor.longest_back_off},
        {"stop-timeout", "DURATION", "from SIGTERM to SIGKILL", "5s",
         .duration = &supervisor.stop_timeout},
        {0},
    };
    int first = parse_command_line(
        argc, argv,
        &(struct command){"Keeps shell commands running until SIGINT, SIGTERM or SIGHUP; a second "
                          "signal kills them. A name is in lower case.",
                          "[name=]COMMAND...", flags});
    if (first == argc) {
        die("give at least one command; see --help");
    }
    if (supervisor.first_back_off <= 0 || supervisor.stop_timeout <= 0 ||
        supervisor.longest_back_off < supervisor.first_back_off) {
        die("the durations must be above 0, and --max-back-off at least --back-off");
    }
    (void)signal(SIGPIPE, SIG_IGN);
    supervisor.workers = calloc((size_t)(argc - first), sizeof *supervisor.workers);
    if (!supervisor.workers) {
        die("out of memory");
    }
    check_loop(gyre_loop_new(&supervisor.loop, NULL));
    gyre_timer_init(&supervisor.last_output, give_up_waiting, NULL);
    gyre_timer_set_background(supervisor.loop, &supervisor.last_output, true);
    for (int i = first; i < argc; i++) {
        add_worker(argv[i]);
    }
    int error = 0;
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, 0}; *number && !error;
         number++) {
        error = gyre_signal_start(NULL, supervisor.loop, *number, on_signal, NULL);
    }
    if (error == 0) {
        error = gyre_loop_run(supervisor.loop);
    }
    supervisor.is_stopping = true;
    gyre_loop_free(supervisor.loop);
    free(supervisor.workers);
    if (error < 0) {
        die("cannot supervise: %s", gyre_strerror(error));
    }
    return ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
