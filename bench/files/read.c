/* Reads a file that is in the page cache from end to end, 64 KiB at a time. */
#include "common/bench.h"
#include "files/scratch.h"

#include <stdio.h>
#include <unistd.h>
#include <uv.h>

static char buffer[64 * 1024];
static int64_t received;
static int file;

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    (void)conn, (void)bytes;
    received += (int64_t)len;
    return len;
}

static void run_gyre(void) {
    const gyre_conn_options options = {.on_data = on_data, .on_close = expect_done};
    gyre_loop *loop;
    bench_check(gyre_loop_new(&loop, NULL), "loop");
    bench_check(gyre_conn_adopt_file(NULL, loop, dup(file), &options), "adopt");
    bench_check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
}

static void read_next(uv_fs_t *request);

static void on_read(uv_fs_t *request) {
    int len = bench_check((int)request->result, "read");
    uv_fs_req_cleanup(request);
    received += len;
    if (len > 0) {
        read_next(request);
    }
}

static void read_next(uv_fs_t *request) {
    uv_buf_t space = uv_buf_init(buffer, sizeof buffer);
    bench_check(uv_fs_read(uv_default_loop(), request, file, &space, 1, -1, on_read), "read");
}

static void run_libuv(void) {
    uv_fs_t request;
    read_next(&request);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void run_blocking(void) {
    for (int len; (len = bench_check_errno((int)read(file, buffer, sizeof buffer), "read")) > 0;) {
        received += len;
    }
}

int main(int argc, char **argv) {
    static void (*const runs[])(void) = {run_gyre, run_libuv, run_blocking};
    const char *variant = "gyre";
    const char *folder = ".";
    int64_t mib = 128;
    int64_t passes = 8;
    bench_parse(argc, argv, "Measures the CPU time of reading a cached file.",
                (const struct bench_option[]){
                    {"variant", "gyre, libuv or blocking", .text = &variant},
                    {"dir", "where the file goes", .text = &folder},
                    {"mib", "its size", &mib, 1, 16384, NULL},
                    {"passes", "how often it is read", &passes, 1, 1000, NULL},
                    {0},
                });
    size_t way = bench_choose(variant, (const char *const[]){"gyre", "libuv", "blocking", NULL});
    file = scratch_open(folder);
    scratch_fill(file, mib * MIB);
    int64_t start = process_cpu();
    for (int64_t pass = 0; pass < passes; pass++) {
        bench_check_errno((int)lseek(file, 0, SEEK_SET), "seek");
        runs[way]();
    }
    int64_t cpu = process_cpu() - start;
    if (received != passes * mib * MIB) {
        bench_fail("the file was not read whole");
    }
    printf("cpu_ms=%.2f\n", (double)cpu / NS_PER_MS);
    return 0;
}
