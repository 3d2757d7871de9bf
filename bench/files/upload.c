/* Stores what a child sends over loopback TCP in a file. Nothing is synced. */
#include "common/bench.h"
#include "files/scratch.h"

#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[256 * 1024];

static void write_all(int fd, size_t len) {
    for (size_t at = 0; at < len;) {
        at += (size_t)bench_check_errno((int)write(fd, buffer + at, len - at), "write");
    }
}

/* If the receiver is kept to some cores, the sender takes the others. */
static void leave_the_receivers_cores(void) {
    cpu_set_t cores;
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    bench_check_errno(sched_getaffinity(0, sizeof cores, &cores), "affinity");
    CPU_XOR(&cores, &cores, &all);
    (void)sched_setaffinity(0, sizeof cores, &cores);
}

static int start_sender(int64_t size) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int listener = bench_check_errno(socket(AF_INET, SOCK_STREAM, 0), "socket");
    bench_check_errno(bind(listener, (struct sockaddr *)&address, len), "bind");
    bench_check_errno(listen(listener, 1), "listen");
    bench_check_errno(getsockname(listener, (struct sockaddr *)&address, &len), "address");
    if (bench_check_errno(fork(), "fork") > 0) {
        return bench_check_errno(accept(listener, NULL, NULL), "accept");
    }
    leave_the_receivers_cores();
    int fd = bench_check_errno(socket(AF_INET, SOCK_STREAM, 0), "socket");
    bench_check_errno(connect(fd, (struct sockaddr *)&address, len), "connect");
    memset(buffer, 'x', sizeof buffer);
    for (int64_t sent = 0; sent < size; sent += (int64_t)sizeof buffer) {
        write_all(fd, sizeof buffer);
    }
    _exit(0);
}

static void run_gyre(int client, int file) {
    const gyre_conn_options options = {.on_close = expect_done};
    gyre_loop *loop;
    gyre_conn *from;
    gyre_conn *to;
    bench_check(gyre_loop_new(&loop, NULL), "loop");
    bench_check(gyre_conn_adopt(&from, loop, client, &options), "adopt");
    bench_check(gyre_conn_adopt_file(&to, loop, dup(file), &options), "adopt");
    bench_check(gyre_conn_relay(from, to), "relay");
    bench_check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
}

static void run_blocking(int client, int file) {
    for (int len;
         (len = bench_check_errno((int)read(client, buffer, sizeof buffer), "read")) > 0;) {
        write_all(file, (size_t)len);
    }
}

/* In a virtual machine, memory that has long been free costs several times as much to touch. */
static void warm_up_memory(const char *folder, int64_t size) {
    int fd = scratch_open(folder);
    scratch_fill(fd, size);
    close(fd);
}

int main(int argc, char **argv) {
    const char *variant = "gyre";
    const char *folder = ".";
    int64_t mib = 1024;
    bench_parse(argc, argv, "Measures the CPU time and peak memory of storing an upload.",
                (const struct bench_option[]){
                    {"variant", "gyre or blocking", .text = &variant},
                    {"dir", "where the file goes", .text = &folder},
                    {"mib", "its size", &mib, 1, 16384, NULL},
                    {0},
                });
    bool is_gyre = bench_choose(variant, (const char *const[]){"gyre", "blocking", NULL}) == 0;
    warm_up_memory(folder, mib * MIB);
    int file = scratch_open(folder);
    int client = start_sender(mib * MIB);
    int64_t start = process_cpu();
    (is_gyre ? run_gyre : run_blocking)(client, file);
    int64_t cpu = process_cpu() - start;
    bench_check_errno(wait(NULL), "wait");
    scratch_expect_size(file, mib * MIB);
    printf("cpu_ms=%.2f peak_mib=%.2f\n", (double)cpu / NS_PER_MS,
           (double)bench_proc_field(getpid(), "status", "VmHWM:") / 1024);
    return 0;
}
