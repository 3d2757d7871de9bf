#include "sockets/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int64_t server_port;

static int64_t write_size = INT32_MAX;

static void turn_on(int fd, int level, int option) {
    bench_check_errno(setsockopt(fd, level, option, &(int){1}, sizeof(int)), "setsockopt");
}

void server_init(int argc, char **argv) {
    int64_t seconds = 300;
    const struct bench_option options[] = {
        {"port", "on 127.0.0.1; 0 picks one", &server_port, 0, UINT16_MAX, NULL},
        {"write-size", "answer this many bytes with each write", &write_size, 1, INT32_MAX, NULL},
        {"seconds", "end after this long", &seconds, 1, 86400, NULL},
        {0},
    };
    bench_parse(argc, argv, "An echo server for the load programs.", options);
    alarm((unsigned)seconds);
    signal(SIGPIPE, SIG_IGN);
}

int server_listen(void) {
    int fd = bench_check_errno(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    turn_on(fd, SOL_SOCKET, SO_KEEPALIVE);
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)server_port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    socklen_t length = sizeof address;
    bench_check_errno(bind(fd, (struct sockaddr *)&address, length), "bind");
    bench_check_errno(listen(fd, SOMAXCONN), "listen");
    bench_check_errno(getsockname(fd, (struct sockaddr *)&address, &length), "getsockname");
    server_port = ntohs(address.sin_port);
    return fd;
}

void server_announce(void) {
    printf("port=%d pid=%d\n", (int)server_port, getpid());
    fflush(stdout);
}

size_t server_next_write(size_t available) {
    return available < (size_t)write_size ? available : (size_t)write_size;
}
