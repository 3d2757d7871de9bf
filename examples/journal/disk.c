#include "disk.h"
#include "flags.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

int disk_open_folder(const char *path) {
    bool is_new = mkdir(path, 0777) == 0;
    int folder = is_new || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0) {
        die("--dir %s: %s", path,
            errno == EWOULDBLOCK ? "another process is using it" : strerror(errno));
    }
    if (is_new) {
        int parent = openat(folder, "..", O_RDONLY | O_CLOEXEC);
        if (parent < 0 || fsync(parent) < 0) {
            die("--dir %s: cannot sync its parent: %s", path, strerror(errno));
        }
        close(parent);
    }
    return folder;
}

/* After a failed sync the page cache can hold lines that the disk lacks. Counting those would make
 * every later number wrong after a reboot, so this reads the disk. */
static bool count_lines(struct extent *out, int fd) {
    if (fdatasync(fd) < 0) {
        return false;
    }
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    *out = (struct extent){0};
    char bytes[64 * 1024];
    ssize_t got;
    for (uint64_t offset = 0; (got = read(fd, bytes, sizeof bytes)) > 0; offset += (uint64_t)got) {
        for (const char *at = bytes; (at = memchr(at, '\n', (size_t)(bytes + got - at))); at++) {
            out->size = offset + (uint64_t)(at - bytes) + 1;
            out->lines++;
        }
    }
    return got == 0;
}

/* Returns false with errno set. */
static bool recover(int folder, int fd, struct contents *known) {
    struct stat facts;
    if (fstat(fd, &facts) < 0) {
        return false;
    }
    if (!S_ISREG(facts.st_mode)) {
        errno = EINVAL;
        return false;
    }
    uint64_t size = (uint64_t)facts.st_size;
    struct extent kept = known->durable;
    bool is_known = facts.st_dev == known->device && facts.st_ino == known->inode && size > 0 &&
                    (known->has_failed ? size >= kept.size : size == kept.size);
    /* The folder is synced for an old file too, since its maker may have crashed before that. */
    if (!is_known && (!count_lines(&kept, fd) || fsync(folder) < 0)) {
        return false;
    }
    if (size > kept.size && (ftruncate(fd, (off_t)kept.size) < 0 || fdatasync(fd) < 0)) {
        return false;
    }
    *known = (struct contents){facts.st_dev, facts.st_ino, kept, false};
    return true;
}

int disk_open_topic(int folder, const char *name, struct contents *known) {
    int fd = openat(folder, name, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0) {
        return -errno;
    }
    if (!recover(folder, fd, known)) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}
