/* Starts the server, drives the clients, stops the server now and then, and gives the verdict. */
#include "soak/soak.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP GYRE_MS(10)
#define LONG_STOP (SHORT_TIMEOUT + GYRE_SEC(1))
#define WARM_UP GYRE_SEC(30)
#define MIB ((size_t)1024 * 1024)
#define RESIDENT_ALLOWANCE (16 * MIB)

/* The server holds a connection for a while after its client has been replaced. */
enum {
    FDS_NEEDED = CLIENTS + CLIENTS / 2
};

struct soak {
    struct board *board;
    pid_t server; /* 0 once it has exited */
    uint64_t random;
    gyre_ns start, length;
    gyre_ns next_signal, next_progress;
    bool stopped;
    unsigned stops;
    uint64_t most_connections;
    size_t most_resident[2]; /* in each half of the run */
};

static void raise_fd_limit(void) {
    struct rlimit limit;
    check(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max >= FDS_NEEDED,
          "the soak needs `ulimit -Hn` of %d at least", FDS_NEEDED);
    limit.rlim_cur = limit.rlim_max;
    check(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit: %s", strerror(errno));
}

/* ---- The server's process ---- */

static void start_server(struct soak *soak) {
    soak->board =
        mmap(NULL, sizeof *soak->board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(soak->board != MAP_FAILED, "mmap: %s", strerror(errno));
    uint64_t seed = random_next(&soak->random);
    pid_t parent = getpid();
    soak->server = fork();
    check(soak->server >= 0, "fork: %s", strerror(errno));
    if (soak->server == 0) {
        check(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent, "the clients are gone");
        run_server(soak->board, seed);
        exit(EXIT_SUCCESS);
    }
}

static void check_on_server(struct soak *soak) {
    int status;
    if (waitpid(soak->server, &status, WNOHANG) == soak->server) {
        check(!WIFSIGNALED(status), "the server died: %s", strsignal(WTERMSIG(status)));
        check(status == 0 && soak->board->clients_gone, "the server gave up");
        soak->server = 0;
    }
}

static bool server_is_ready(const struct soak *soak) {
    return soak->board->ready;
}

static bool server_has_exited(const struct soak *soak) {
    return soak->server == 0;
}

static void await(struct soak *soak, bool (*reached)(const struct soak *soak), const char *what) {
    for (gyre_ns limit = real_now() + PATIENCE; !reached(soak); check_on_server(soak)) {
        check(real_now() < limit, "the server did not %s; it has %" PRIuFAST64 " connections", what,
              soak->board->connections);
        real_sleep(STEP);
    }
}

static gyre_ns between(struct soak *soak, gyre_ns least, gyre_ns most) {
    return least + (gyre_ns)random_below(&soak->random, (uint64_t)(most - least));
}

/* The second stop, and then every fifth, outlasts the timeouts. */
static void stop_or_continue_server(struct soak *soak) {
    soak->stopped = !soak->stopped;
    check(kill(soak->server, soak->stopped ? SIGSTOP : SIGCONT) == 0, "kill: %s", strerror(errno));
    gyre_ns wait = between(soak, GYRE_SEC(1), soak->stops < 2 ? GYRE_SEC(3) : GYRE_SEC(15));
    if (soak->stopped) {
        wait = ++soak->stops % 5 == 2 ? LONG_STOP : between(soak, STEP, GYRE_MS(500));
    }
    soak->next_signal = real_now() + wait;
}

/* ---- The run ---- */

static void observe(struct soak *soak, gyre_ns elapsed) {
    const struct board *board = soak->board;
    size_t resident = board->resident_bytes;
    size_t *most = &soak->most_resident[elapsed > soak->length / 2];
    *most = resident > *most ? resident : *most;
    uint64_t connections = board->connections;
    if (connections > soak->most_connections) {
        soak->most_connections = connections;
    }
    if (elapsed >= soak->next_progress) {
        soak->next_progress += soak->length > GYRE_SEC(60) ? GYRE_SEC(30) : GYRE_SEC(5);
        say("%4lld s: %5" PRIu64 " connections, %" PRIuFAST64 " MiB moved, %" PRIuFAST64
            " timers fired, %zu MiB resident",
            (long long)(elapsed / GYRE_SEC(1)), connections, board->bytes / MIB,
            board->timers_fired, resident / MIB);
    }
}

static void churn(struct soak *soak) {
    soak->start = real_now();
    soak->next_signal = soak->start + GYRE_SEC(1);
    soak->next_progress = GYRE_SEC(5);
    for (bool busy = true; busy; real_sleep(STEP)) {
        gyre_ns now = real_now();
        bool winding_down = now - soak->start >= soak->length;
        check_on_server(soak);
        if (now >= soak->next_signal && (soak->stopped || !winding_down)) {
            stop_or_continue_server(soak);
        }
        bool surging = surge_step(soak->board, now - soak->start, winding_down);
        busy = clients_step(winding_down) > 0 || surging || soak->stopped || !winding_down;
        observe(soak, now - soak->start);
    }
}

static void judge_memory(const struct soak *soak) {
    bool judged = soak->length / 2 >= WARM_UP;
    say("most resident: %zu MiB in the first half, %zu MiB in the second%s",
        soak->most_resident[0] / MIB, soak->most_resident[1] / MIB,
        judged ? "" : " (too short a run to judge)");
    check(!judged || soak->most_resident[1] <= soak->most_resident[0] + RESIDENT_ALLOWANCE,
          "memory is not level");
}

int main(int argc, char **argv) {
    char *end = NULL;
    long seconds = argc == 2 ? strtol(argv[1], &end, 10) : 0;
    if (seconds <= 0 || seconds > INT32_MAX || *end != '\0' || !getenv("GYRE_BACKEND")) {
        (void)fprintf(stderr, "Usage: GYRE_BACKEND=io_uring|epoll %s SECONDS\n", argv[0]);
        return 2;
    }
    struct soak soak = {.length = GYRE_SEC(seconds), .random = test_seed()};
    (void)fflush(stdout);
    raise_fd_limit();
    start_server(&soak);
    await(&soak, server_is_ready, "start");
    clients_begin(soak.board, random_next(&soak.random));
    churn(&soak);
    soak.board->clients_gone = true;
    await(&soak, server_has_exited, "finish");

    clients_report();
    judge_memory(&soak);
    say("PASSED: %ld s, up to %" PRIu64 " connections, %" PRIuFAST64 " MiB moved, %" PRIuFAST64
        " timers fired, %u stops",
        seconds, soak.most_connections, soak.board->bytes / MIB, soak.board->timers_fired,
        soak.stops);
    return EXIT_SUCCESS;
}
