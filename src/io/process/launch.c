#include "io/process/launch.h"
#include "base/fd.h"
#include "base/invalid.h"
#include "io/process/environment.h"
#include "loop/signal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void close_all(const int *fds, int count) {
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0) {
            close(fds[i]);
        }
    }
}

/* ---- The child's descriptors ---- */

/* Returns the child's end of a new pipe for its descriptor `number`. */
static int open_pipe(int *ours, int number) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -errno;
    }
    int theirs = ends[number == STDIN_FILENO ? 0 : 1];
    *ours = gyre__fd_made(ends[number == STDIN_FILENO ? 1 : 0]);
    if (*ours < 0) {
        close(theirs);
        return *ours;
    }
    (void)fcntl(*ours, F_SETFL, O_NONBLOCK);
    return theirs;
}

/* Returns a descriptor for the child's `number`. It lies above all `count` of the child's numbers,
 * so that putting one in its place overwrites no other. */
static int open_source(struct gyre__launched *launched, const gyre_spawn_options *options,
                       int number, int count) {
    bool is_named = (size_t)number < options->fd_count;
    int given = is_named ? options->fds[number] : number;
    int made = -1;
    if (number < GYRE__STREAMS && options->pipes[number]) {
        made = given = open_pipe(&launched->pipes[number], number);
    } else if (given == -1 || (!is_named && fcntl(given, F_GETFD) < 0)) {
        made = given = gyre__fd_made(open("/dev/null", O_RDWR | O_CLOEXEC, 0));
    }
    if (given < 0) {
        return given;
    }
    int source = gyre__fd_made(fcntl(given, F_DUPFD_CLOEXEC, count));
    close_all(&made, 1);
    return source;
}

/* Other libraries' descriptors need not be close-on-exec. These return a positive errno. */
#ifdef __GLIBC__
#if __GLIBC_PREREQ(2, 34)
#define HAS_CLOSEFROM
#endif
#endif
#ifdef HAS_CLOSEFROM
static int close_from(posix_spawn_file_actions_t *actions, int first) {
    return posix_spawn_file_actions_addclosefrom_np(actions, first);
}
#else
static int close_from(posix_spawn_file_actions_t *actions, int first) {
    DIR *fds = opendir("/proc/self/fd");
    if (!fds) {
        return errno;
    }
    int error = 0;
    for (const struct dirent *entry; error == 0 && (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fcntl(fd, F_GETFD) == 0) {
            error = posix_spawn_file_actions_addclose(actions, fd);
        }
    }
    closedir(fds);
    return error;
}
#endif

static int plan_files(posix_spawn_file_actions_t *actions, const gyre_spawn_options *options,
                      const int *sources, int count) {
    int error = 0;
    for (int number = 0; number < count && error == 0; number++) {
        error = posix_spawn_file_actions_adddup2(actions, sources[number], number);
    }
    if (error == 0 && options->directory) {
        error = posix_spawn_file_actions_addchdir_np(actions, options->directory);
    }
    return error == 0 ? close_from(actions, count) : error;
}

/* ---- Starting it ---- */

static void plan_signals(posix_spawnattr_t *attributes, bool own_group) {
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                 (own_group ? POSIX_SPAWN_SETPGROUP : 0)));
}

static int spawn(pid_t *pid, const gyre_spawn_options *options, const int *sources, int count) {
    const char **environment = gyre__environment_new(
        options->empty_environment ? NULL : (const char *const *)environ, options->environment);
    if (!environment) {
        return -ENOMEM;
    }
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    plan_signals(&attributes, options->own_group);
    int error = plan_files(&actions, options, sources, count);
    if (error == 0) {
        gyre__stop_ignoring_children();
        error = posix_spawnp(pid, options->program ? options->program : options->arguments[0],
                             &actions, &attributes, (char *const *)options->arguments,
                             (char *const *)environment);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    return -error;
}

/* The sources have just been closed, so it is hard to be out of descriptors here. */
static int open_pidfd(pid_t pid, bool own_group) {
    int pidfd = gyre__fd_made((int)syscall(SYS_pidfd_open, pid, 0U));
    if (pidfd < 0 && pidfd != -ESRCH) {
        (void)kill(own_group ? -pid : pid, SIGKILL);
        while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    return pidfd;
}

int gyre__launch(struct gyre__launched *out, const gyre_spawn_options *options) {
    if (options->fd_count > INT_MAX / sizeof(int)) {
        return gyre__invalid("fd_count is more than a process can have");
    }
    int count = options->fd_count > GYRE__STREAMS ? (int)options->fd_count : GYRE__STREAMS;
    int *sources = malloc((size_t)count * sizeof *sources);
    if (!sources) {
        return -ENOMEM;
    }
    *out = (struct gyre__launched){.pipes = {-1, -1, -1}};
    int result = 0;
    int opened = 0;
    /* Or a descriptor that is made below could pass for one that is named but not open. */
    for (size_t i = 0; i < options->fd_count && result == 0; i++) {
        bool is_used = options->fds[i] != -1 && !(i < GYRE__STREAMS && options->pipes[i]);
        result = is_used && fcntl(options->fds[i], F_GETFD) < 0 ? -EBADF : 0;
    }
    for (; opened < count && result >= 0; opened++) {
        result = sources[opened] = open_source(out, options, opened, count);
    }
    if (result >= 0) {
        result = spawn(&out->pid, options, sources, count);
    }
    close_all(sources, opened);
    free(sources);
    if (result >= 0) {
        result = out->pidfd = open_pidfd(out->pid, options->own_group);
    }
    if (result < 0) {
        close_all(out->pipes, GYRE__STREAMS);
        return result;
    }
    return 0;
}
