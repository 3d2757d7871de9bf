#include "files.h"
#include "flags.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel refuses every way out of `root`, also one that appears while it walks the path.
 * O_NONBLOCK keeps a FIFO from waiting for a writer. Returns a descriptor or a negative errno. */
static int open_beneath(int root, const char *path, uint64_t resolve) {
    struct open_how how = {
        .flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS | resolve,
    };
    how.flags |= O_LARGEFILE; /* which libc's open adds on 32 bits */
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

static int open_root(const char *path, uint64_t resolve) {
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = resolve};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

void files_check_root(const char *path) {
    int root = open_root(path, 0);
    int probe = root < 0 ? root : open_beneath(root, ".", 0);
    if (probe < 0) {
        bool is_refused = probe == -ENOSYS || probe == -EPERM;
        die("--root %s: %s%s", path, is_refused ? "openat2: " : "", strerror(-probe));
    }
    close(probe);
    close(root);
}

/* A deployment may point the root's name elsewhere at any time, so each loop looks it up again in
 * every turn. The requests of one turn arrived together, and share the answer. */
static int root_of_turn(const gyre_loop *loop, const char *path) {
    static _Thread_local int root = -1;
    static _Thread_local gyre_ns opened_at;
    if (root < 0 || opened_at != gyre_loop_now(loop)) {
        if (root >= 0) {
            close(root);
        }
        root = open_root(path, RESOLVE_CACHED);
        opened_at = gyre_loop_now(loop);
    }
    return root;
}

static const char *content_type(const char *path) {
    static const struct {
        const char *extension;
        const char *type;
    } known[] = {
        {".css", "text/css"},       {".html", "text/html"},        {".jpg", "image/jpeg"},
        {".js", "text/javascript"}, {".json", "application/json"}, {".png", "image/png"},
        {".svg", "image/svg+xml"},  {".txt", "text/plain"},
    };
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < sizeof known / sizeof *known; i++) {
        if (strcasecmp(extension, known[i].extension) == 0) {
            return known[i].type;
        }
    }
    return "application/octet-stream";
}

static struct file refusal(enum status status, const char *fault) {
    return (struct file){.status = status, .fault = fault, .fd = -1};
}

static struct file failure(int error) {
    switch (-error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
        return refusal(STATUS_NOT_FOUND, "no such file\n");
    case EXDEV:
        return refusal(STATUS_FORBIDDEN, "the path leads out of the root\n");
    case ELOOP:
        return refusal(STATUS_FORBIDDEN, "too many symbolic links\n");
    case EACCES:
    case EPERM:
        return refusal(STATUS_FORBIDDEN, "permission denied\n");
    case ENXIO:
    case ENODEV:
        return refusal(STATUS_FORBIDDEN, "not a regular file\n");
    case EMFILE:
    case ENFILE:
        return refusal(STATUS_UNAVAILABLE, "too many open files\n");
    default:
        return refusal(STATUS_UNAVAILABLE, "the file cannot be opened now\n");
    }
}

static struct file examine(int fd, const char *path) {
    if (fd < 0) {
        return failure(fd);
    }
    struct stat facts;
    if (fstat(fd, &facts) < 0 || !S_ISREG(facts.st_mode)) {
        close(fd);
        return failure(-ENXIO);
    }
    return (struct file){
        .fd = fd, .size = (uint64_t)facts.st_size, .content_type = content_type(path)};
}

/* ---- Names that are not in the cache ---- */

enum {
    MAX_TRIES = 10
};

/* May outlive its connection. */
struct lookup {
    uint64_t conn_id;
    file_opened_fn *opened;
    struct file file;
    const char *root;
    char path[];
};

static void look_up(void *data) {
    struct lookup *lookup = data;
    int root = open_root(lookup->root, 0);
    if (root < 0) { /* not 404, which caches would remember */
        lookup->file = refusal(STATUS_UNAVAILABLE, "the root cannot be opened now\n");
        return;
    }
    int fd = -EAGAIN; /* which a rename anywhere can cause, while the kernel follows a `..` */
    for (int tries = 0; fd == -EAGAIN && tries < MAX_TRIES; tries++) {
        fd = open_beneath(root, lookup->path, 0);
    }
    close(root);
    lookup->file = examine(fd, lookup->path);
}

static void on_looked_up(gyre_loop *loop, void *data, int error) {
    (void)error; /* a job that never ran leaves the failure it started with */
    struct lookup *lookup = data;
    gyre_conn *conn = gyre_conn_find(loop, lookup->conn_id);
    if (conn) {
        lookup->opened(conn, &lookup->file);
    } else if (lookup->file.status == STATUS_OK) {
        close(lookup->file.fd);
    }
    free(lookup);
}

static bool start_lookup(gyre_conn *conn, const char *root, const char *path,
                         file_opened_fn *opened) {
    size_t path_size = strlen(path) + 1;
    struct lookup *lookup = malloc(sizeof *lookup + path_size);
    if (!lookup) {
        return false;
    }
    *lookup = (struct lookup){gyre_conn_id(conn), opened, failure(-ECANCELED), root};
    memcpy(lookup->path, path, path_size);
    if (gyre_job_start(NULL, gyre_conn_loop(conn), look_up, on_looked_up, lookup) < 0) {
        free(lookup);
        return false;
    }
    return true;
}

void files_open(gyre_conn *conn, const char *root, const char *path, file_opened_fn *opened) {
    int folder = root_of_turn(gyre_conn_loop(conn), root);
    int fd = folder >= 0 ? open_beneath(folder, path, RESOLVE_CACHED) : folder;
    if (folder < 0 && folder != -EMFILE && folder != -ENFILE) {
        fd = -EAGAIN; /* the job finds out whether it is missing, or only not cached */
    }
    if (fd != -EAGAIN || !start_lookup(conn, root, path, opened)) {
        struct file file = examine(fd, path);
        opened(conn, &file);
    }
}
