#include "endings.h"
#include "flags.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static sigset_t watched;
static void (*before_ending)(void);

static void die_of(int number) {
    before_ending();
    (void)raise(number);
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
}

static void on_signal(gyre_loop *loop, int number, void *data) {
    (void)loop;
    (void)data;
    die_of(number);
}

/* A signal that came ignored, as SIGHUP does from nohup, stays so. */
static void watch_unless_ignored(gyre_loop *loop, int number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
        return;
    }
    int error = gyre_signal_start(NULL, loop, number, on_signal, NULL);
    if (error < 0) {
        die("cannot watch for signals: %s", gyre_strerror(error));
    }
    sigaddset(&watched, number);
}

void clean_up_at_any_ending(gyre_loop *loop, void (*clean_up)(void)) {
    before_ending = clean_up;
    if (atexit(clean_up) != 0) {
        die("out of memory");
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&watched);
    watch_unless_ignored(loop, SIGHUP);
    watch_unless_ignored(loop, SIGINT);
    watch_unless_ignored(loop, SIGQUIT);
    watch_unless_ignored(loop, SIGTERM);
}

/* Were it closed at the start, `fd` may now be one of the loop's, which never has room. */
static bool can_fill_up(int fd) {
    struct stat about;
    return fstat(fd, &about) == 0 &&
           (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || S_ISCHR(about.st_mode));
}

void await_room(int fd) {
    while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) == 0 && can_fill_up(fd)) {
        int number = sigtimedwait(&watched, NULL, &(struct timespec){.tv_nsec = GYRE_MS(10)});
        if (number > 0) {
            die_of(number);
        }
    }
}
