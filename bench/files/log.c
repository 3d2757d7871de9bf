/* A busy loop logs a few lines in every turn, and holds back while 256 KiB are unwritten. */
#include "common/bench.h"
#include "files/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

enum {
    LINE = 200,
    MOST_UNWRITTEN = 256 * 1024 / LINE,
};

static char line[LINE];
static int64_t count = 100000;
static int64_t per_turn = 10;
static int64_t logged;
static int file;

/* ---- gyre ---- */

static void log_with_gyre(gyre_loop *loop, void *conn) {
    for (int64_t i = 0; i < per_turn && logged < count; i++, logged++) {
        bench_check(gyre_conn_write(conn, line, LINE), "write");
    }
    if (logged == count) {
        gyre_conn_close(conn);
    } else if (!gyre_conn_congested(conn)) {
        bench_check(gyre_loop_post(loop, log_with_gyre, conn), "post");
    }
}

static void go_on(gyre_conn *conn) {
    log_with_gyre(gyre_conn_loop(conn), conn);
}

static void run_gyre(void) {
    const gyre_conn_options options = {
        .on_open = go_on, .on_drain = go_on, .on_close = expect_done};
    gyre_loop *loop;
    bench_check(gyre_loop_new(&loop, NULL), "loop");
    bench_check(gyre_conn_adopt_file(NULL, loop, dup(file), &options), "adopt");
    bench_check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
}

/* ---- libuv: each line has its offset, so many can be under way and still land in order ---- */

struct request {
    uv_fs_t fs;
    char line[LINE];
};

static uv_idle_t each_turn;
static int64_t written;

static void log_with_libuv(uv_idle_t *idle);

static void on_written(uv_fs_t *fs) {
    if (fs->result != LINE) {
        bench_fail("a write failed");
    }
    uv_fs_req_cleanup(fs);
    free(fs);
    if (logged - ++written < MOST_UNWRITTEN / 4 && logged < count) {
        uv_idle_start(&each_turn, log_with_libuv);
    }
}

static void log_with_libuv(uv_idle_t *idle) {
    for (int64_t i = 0; i < per_turn && logged < count; i++, logged++) {
        struct request *request = bench_allocate(1, sizeof *request);
        memcpy(request->line, line, LINE);
        uv_buf_t bytes = uv_buf_init(request->line, LINE);
        bench_check(
            uv_fs_write(idle->loop, &request->fs, file, &bytes, 1, logged * LINE, on_written),
            "write");
    }
    if (logged == count || logged - written > MOST_UNWRITTEN) {
        uv_idle_stop(idle);
    }
}

static void run_libuv(void) {
    uv_idle_init(uv_default_loop(), &each_turn);
    uv_idle_start(&each_turn, log_with_libuv);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

/* ---- libuv, appending: only one line at a time keeps their order ---- */

static void append_next(uv_fs_t *fs);

static void on_appended(uv_fs_t *fs) {
    bench_check((int)fs->result, "write");
    uv_fs_req_cleanup(fs);
    if (++logged < count) {
        append_next(fs);
    }
}

static void append_next(uv_fs_t *fs) {
    uv_buf_t bytes = uv_buf_init(line, LINE);
    bench_check(uv_fs_write(uv_default_loop(), fs, file, &bytes, 1, -1, on_appended), "write");
}

static void run_libuv_appending(void) {
    uv_fs_t fs;
    append_next(&fs);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

int main(int argc, char **argv) {
    static void (*const runs[])(void) = {run_gyre, run_libuv, run_libuv_appending};
    const char *variant = "gyre";
    const char *folder = ".";
    bench_parse(argc, argv, "Measures the CPU time of appending 200-byte lines to a log.",
                (const struct bench_option[]){
                    {"variant", "gyre, libuv or libuv-append", .text = &variant},
                    {"dir", "where the log goes", .text = &folder},
                    {"count", "lines in all", &count, 1, 100000000, NULL},
                    {"per-turn", "lines in each turn of the loop", &per_turn, 1, 1000, NULL},
                    {0},
                });
    size_t way =
        bench_choose(variant, (const char *const[]){"gyre", "libuv", "libuv-append", NULL});
    memset(line, 'x', LINE - 1);
    line[LINE - 1] = '\n';
    file = scratch_open(folder);
    int64_t start = process_cpu();
    runs[way]();
    int64_t cpu = process_cpu() - start;
    scratch_expect_size(file, count * LINE);
    printf("cpu_us=%.4f\n", (double)cpu / (double)(count * NS_PER_US));
    return 0;
}
