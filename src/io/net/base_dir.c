#include "io/net/base_dir.h"
#include "base/fd.h"
#include "io/net/address.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

int gyre__base_dir_open(int *out, const gyre_address *address) {
    const char *path = gyre__address_path(address);
    *out = AT_FDCWD;
    if (!path || path[0] == '/') {
        return 0;
    }
    int fd = gyre__fd_made(open(".", O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0) {
        return fd;
    }
    *out = fd;
    return 0;
}

void gyre__base_dir_close(int base_dir) {
    if (base_dir != AT_FDCWD) {
        close(base_dir);
    }
}

static bool is_working_directory(int base_dir) {
    struct stat then;
    struct stat now;
    return base_dir == AT_FDCWD || (fstat(base_dir, &then) == 0 && stat(".", &now) == 0 &&
                                    then.st_dev == now.st_dev && then.st_ino == now.st_ino);
}

int gyre__base_dir_connect(int base_dir, int fd, const gyre_address *address) {
    if (is_working_directory(base_dir)) {
        return connect(fd, gyre__sockaddr(address), address->length) < 0 ? -errno : 0;
    }
    int file = gyre__fd_made(openat(base_dir, gyre__address_path(address), O_PATH | O_CLOEXEC));
    if (file < 0) {
        return file;
    }
    struct sockaddr_un link = {.sun_family = AF_UNIX}; /* Linux has no connectat */
    (void)snprintf(link.sun_path, sizeof link.sun_path, "/proc/thread-self/fd/%d", file);
    int error = connect(fd, (const struct sockaddr *)&link, sizeof link) < 0 ? -errno : 0;
    close(file);
    return error;
}

/* ---- For later ---- */

int gyre__saved_dir_init(struct gyre__saved_dir *out, const gyre_address *address) {
    *out = (struct gyre__saved_dir){0};
    if (gyre__base_dir_open(&out->fd, address) < 0) {
        out->fd = -1;
    }
    char path[PATH_MAX];
    if (out->fd == AT_FDCWD || !getcwd(path, sizeof path)) {
        return 0;
    }
    size_t size = strlen(path) + 1;
    out->path = malloc(size);
    if (!out->path) {
        return -ENOMEM;
    }
    memcpy(out->path, path, size);
    return 0;
}

void gyre__saved_dir_free(struct gyre__saved_dir *dir) {
    if (dir->fd >= 0) {
        close(dir->fd);
    }
    free(dir->path);
}

void gyre__saved_dir_close_fd(struct gyre__saved_dir *dir) {
    if (dir->fd >= 0 && dir->path) {
        close(dir->fd);
        dir->fd = -1;
    }
}

int gyre__saved_dir_connect(const struct gyre__saved_dir *dir, int fd,
                            const gyre_address *address) {
    if (dir->fd != -1) {
        return gyre__base_dir_connect(dir->fd, fd, address);
    }
    if (!dir->path) {
        return -ENOENT;
    }
    char now[PATH_MAX];
    if (getcwd(now, sizeof now) && strcmp(now, dir->path) == 0) {
        return gyre__base_dir_connect(AT_FDCWD, fd, address);
    }
    int reopened = gyre__fd_made(open(dir->path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (reopened < 0) {
        return reopened;
    }
    int error = gyre__base_dir_connect(reopened, fd, address);
    close(reopened);
    return error;
}
