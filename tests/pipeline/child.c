/* A real child that copies its input to its output. The nodes beside it own the pipes. */
#include "pipeline/scene.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void stall(struct node *node) {
    if (node->process) {
        (void)gyre_process_signal(node->process, node->is_stalled ? SIGSTOP : SIGCONT);
    }
}

static void cut(struct node *node) {
    if (node->process) {
        (void)gyre_process_signal(node->process, SIGKILL);
    }
}

static void on_child_exit(gyre_process *process, const gyre_exit *exit, void *context) {
    (void)process;
    struct node *node = context;
    scene_lock(node->chain->scene);
    node->process = NULL;
    node->right.was_told = exit->code != 0;
    node->chain->scene->moves++;
    tell(node, "exits with code %d, signal %d", exit->code, exit->signal);
    scene_unlock(node->chain->scene);
}

static void attach(struct side *side, gyre_conn *conn) {
    side->conn = conn;
    side->state = CONNECTING;
}

bool child_spawn(struct node *node) {
    gyre_conn_options input = side_options(far_side(&node->left));
    gyre_conn_options output = side_options(far_side(&node->right));
    gyre_spawn_options options = {
        .arguments = (const char *[]){"cat", NULL},
        .pipes = {&input, &output},
        .fds = (int[]){-1, -1, -1},
        .fd_count = 3,
        .on_exit = on_child_exit,
        .context = node,
        .empty_environment = true,
    };
    require_ok(gyre_spawn(&node->process, loop_of(node), &options));
    attach(far_side(&node->left), gyre_process_pipe(node->process, 0));
    attach(far_side(&node->right), gyre_process_pipe(node->process, 1));
    stall(node);
    return true;
}

/* A write, read, close or signal makes the child runnable before it returns. So a child that is
 * asleep or stopped will do nothing until it is given cause. */
static bool is_busy(const struct node *node) {
    if (!node->process) {
        return false;
    }
    char path[32];
    char text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)gyre_process_pid(node->process));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        require(read(fd, text, sizeof text - 1) != 0);
        close(fd);
    }
    const char *name_end = strrchr(text, ')');
    int state = name_end ? name_end[2] : 'Z';
    if (state == 'Z') {
        return !node->chain->scene->loops_are_stalled;
    }
    return state != (node->is_stalled ? 'T' : 'S');
}

const struct role child_role = {
    .is_busy = is_busy,
    .stall = stall,
    .cut = cut,
};
