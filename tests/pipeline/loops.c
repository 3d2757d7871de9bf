/* The loops and their time. No other file runs or frees a loop.
 *
 * The virtual clock cannot show a loop a stall, since it stops at every timer. So some plans have a
 * clock of their own: their loops run on CLOCK_BOOTTIME, whose readings come from here. */
#include "pipeline/scene.h"

#include <time.h>

static gyre_ns own_time;

// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_clock_gettime(clockid_t clock, struct timespec *out);
int __wrap_clock_gettime(clockid_t clock, struct timespec *out);

int __wrap_clock_gettime(clockid_t clock, struct timespec *out) {
    if (clock != CLOCK_BOOTTIME) {
        return __real_clock_gettime(clock, out);
    }
    *out = (struct timespec){.tv_sec = (time_t)(own_time / GYRE_SEC(1)),
                             .tv_nsec = (long)(own_time % GYRE_SEC(1))};
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

void loops_start(struct scene *scene) {
    own_time = real_now() + GYRE_SEC(3600);
    for (size_t i = 0; i < scene->plan->loop_count; i++) {
        scene->loops[i] = new_loop_with((gyre_loop_options){
            .clock = scene->plan->has_own_clock ? GYRE_CLOCK_BOOTTIME : GYRE_CLOCK_VIRTUAL,
            .max_buffered = scene->plan->max_buffered,
        });
    }
}

gyre_loop *loop_of(const struct node *node) {
    return node->chain->scene->loops[node->plan->loop];
}

void loops_turn(struct scene *scene) {
    for (size_t i = 0; i < MAX_LOOPS && !scene->loops_are_stalled; i++) {
        require(!scene->loops[i] || gyre_loop_step(scene->loops[i], 0) == 0);
    }
}

void loops_pass_time(struct scene *scene, gyre_ns length) {
    scene->now += length;
    if (scene->plan->has_own_clock) {
        own_time += length;
        loops_turn(scene);
        return;
    }
    for (size_t i = 0; i < MAX_LOOPS; i++) {
        require(!scene->loops[i] || gyre_loop_advance(scene->loops[i], length) == 0);
    }
}

void loops_free(struct scene *scene, size_t which) {
    gyre_loop *loop = scene->loops[which];
    scene->loops[which] = NULL;
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            if (node->plan->loop == which && node->left.link && node->left.link->listener) {
                node->left.link->listener = NULL;
                node->left.link->is_listening = false;
            }
        }
    }
    gyre_loop_free(loop);
}

uint64_t progress(const struct scene *scene) {
    uint64_t sum = scene->moves;
    for (size_t i = 0; i < MAX_LOOPS; i++) {
        if (scene->loops[i]) {
            gyre_stats stats;
            gyre_loop_stats(&stats, scene->loops[i]);
            sum += stats.bytes_received + stats.bytes_sent;
        }
    }
    return sum;
}
