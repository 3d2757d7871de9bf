/* Linked into gyre-journal, this lets a test decide when and how each sync ends. A sync connects to
 * the Unix socket that GYRE_DISK names, sends its descriptor, and gets one byte: 0 or an errno. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int ask(int fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("GYRE_DISK"));
    int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unsigned char error;
    if (connect(sock, (struct sockaddr *)&address, sizeof address) < 0 ||
        write(sock, &fd, sizeof fd) != sizeof fd || read(sock, &error, 1) != 1) {
        abort();
    }
    close(sock);
    errno = error;
    return error == 0 ? 0 : -1;
}

/* These take the place of libc's, for the library too. */
__attribute__((visibility("default"))) int sync_data(int fd) __asm__("fdatasync");
__attribute__((visibility("default"))) int sync_all(int fd) __asm__("fsync");

int sync_data(int fd) {
    return ask(fd);
}

int sync_all(int fd) {
    return ask(fd);
}
