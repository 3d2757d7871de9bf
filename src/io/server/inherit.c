/* The receiving side of a hand-over, and socket activation. */
#include "io/server/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_PASSED_FD = 3,
    MOST_PASSED = 65536,
    LONGEST_NAME = 255,
};

/* ---- Text ---- */

bool gyre__is_gate_name(const char *name) {
    size_t len = strlen(name);
    return len > 0 && len <= LONGEST_NAME && !strchr(name, ':');
}

static bool read_number(uint64_t *out, const char **text) {
    const char *start = *text;
    for (*out = 0; **text >= '0' && **text <= '9'; (*text)++) {
        if (__builtin_mul_overflow(*out, 10U, out) ||
            __builtin_add_overflow(*out, (unsigned)(**text - '0'), out)) {
            return false;
        }
    }
    return *text > start;
}

static bool is_number(uint64_t *out, const char *text) {
    return read_number(out, &text) && *text == '\0';
}

static void read_name(struct gyre__passed *out, const char **text) {
    out->name = *text;
    out->name_len = strcspn(*text, ":");
    *text += out->name_len;
    *text += **text == ':';
}

bool gyre__passed_read(struct gyre__passed *out, const char **text) {
    char origin = **text;
    if (origin != 'a' && origin != 'b') {
        return false;
    }
    out->origin = origin == 'a' ? GYRE__GATE_ADOPTED : GYRE__GATE_INHERITED;
    (*text)++;
    if (!read_number(&out->inode, text) || **text != '=') {
        return false;
    }
    (*text)++;
    read_name(out, text);
    return true;
}

/* ---- Descriptors ---- */

static bool is_wanted(const struct gyre__passed *passed, const char *name) {
    return strcmp(name, "*") == 0 ||
           (strlen(name) == passed->name_len && memcmp(name, passed->name, passed->name_len) == 0);
}

/* Whatever came through exec is not close-on-exec, until a listener takes it. So the environment
 * can stay as it is, and no socket is taken twice. */
static bool is_unclaimed(int fd) {
    int flags = fcntl(fd, F_GETFD);
    return flags >= 0 && !(flags & FD_CLOEXEC);
}

/* Passes over what is not a listening stream socket. */
static int consider(struct gyre__gates *gates, int fd, const struct gyre__passed *passed,
                    const char *name) {
    if (!is_wanted(passed, name) || !is_unclaimed(fd)) {
        return 0;
    }
    int error = gyre__gates_borrow(gates, fd, passed->origin, passed->name, passed->name_len);
    return error == -ENOMEM ? error : 0;
}

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value ? value : "";
}

static int borrow_from_predecessor(struct gyre__gates *gates, const char *name) {
    const char *text = variable("GYRE_HANDOVER");
    struct gyre__passed passed;
    int error = 0;
    for (int fd = FIRST_PASSED_FD; error == 0 && gyre__passed_read(&passed, &text); fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0 && status.st_ino == passed.inode) {
            error = consider(gates, fd, &passed, name);
        }
    }
    return error;
}

static int borrow_from_supervisor(struct gyre__gates *gates, const char *name) {
    uint64_t pid;
    if (!is_number(&pid, variable("LISTEN_PID")) || pid != (uint64_t)getpid()) {
        return 0;
    }
    uint64_t count;
    if (!is_number(&count, variable("LISTEN_FDS")) || count > MOST_PASSED) {
        return -EBADMSG;
    }
    const char *names = variable("LISTEN_FDNAMES");
    struct gyre__passed passed = {.origin = GYRE__GATE_ADOPTED};
    int error = 0;
    for (int i = 0; i < (int)count && error == 0; i++) {
        read_name(&passed, &names);
        error = consider(gates, FIRST_PASSED_FD + i, &passed, name);
    }
    return error;
}

int gyre__gates_inherit_or_bind(struct gyre__gates *gates, size_t copies, const char *address,
                                const gyre_listen_options *options) {
    int error = options->inherit ? borrow_from_predecessor(gates, options->inherit) : 0;
    if (error == 0 && gates->count == 0 && options->inherit) {
        error = borrow_from_supervisor(gates, options->inherit);
    }
    if (error < 0 || gates->count > 0) {
        return error;
    }
    error = gyre__gates_bind(gates, address, options);
    return error < 0 ? error : gyre__gates_multiply(gates, copies, address, options);
}
