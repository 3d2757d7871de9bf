/* The loops and their time. No other file runs or frees a loop.
 *
 * The virtual clock cannot show a loop a stall, since it stops at every timer. So some plans have a
 * clock of their own: their loops run on CLOCK_BOOTTIME, whose readings come from here.
 *
 * In a plan with threads the loops take each turn at the same time, and the script acts in between.
 */
#include "pipeline/scene.h"

#include <semaphore.h>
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

/* ---- Threads ---- */

typedef void loop_step(gyre_loop *loop, gyre_ns length);

/* It runs the last loop, and is parked between steps. */
static struct {
    pthread_t thread;
    sem_t begun, done;
    loop_step *step; /* NULL ends it */
    gyre_loop *loop;
    gyre_ns length;
} runner;

static pthread_mutex_t callback_lock = PTHREAD_MUTEX_INITIALIZER;

void scene_lock(const struct scene *scene) {
    require(!scene->plan->has_threads || pthread_mutex_lock(&callback_lock) == 0);
}

void scene_unlock(const struct scene *scene) {
    require(!scene->plan->has_threads || pthread_mutex_unlock(&callback_lock) == 0);
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static void *run_steps(void *unused) {
    for (await(&runner.begun); runner.step; await(&runner.begun)) {
        runner.step(runner.loop, runner.length);
        require_ok(sem_post(&runner.done));
    }
    return unused;
}

static void begin_step(loop_step *step, gyre_loop *loop, gyre_ns length) {
    runner.step = step;
    runner.loop = loop;
    runner.length = length;
    require_ok(sem_post(&runner.begun));
}

/* Has each of `loops` that is there take the step: at once with threads, or else in order. */
static void step_all(const struct scene *scene, gyre_loop *const loops[MAX_LOOPS], loop_step *step,
                     gyre_ns length) {
    gyre_loop *apart = scene->plan->has_threads ? loops[MAX_LOOPS - 1] : NULL;
    if (apart) {
        begin_step(step, apart, length);
    }
    for (size_t i = 0; i < MAX_LOOPS; i++) {
        if (loops[i] && loops[i] != apart) {
            step(loops[i], length);
        }
    }
    if (apart) {
        await(&runner.done);
    }
}

static void turn_step(gyre_loop *loop, gyre_ns length) {
    require_ok(gyre_loop_step(loop, length));
}

static void advance_step(gyre_loop *loop, gyre_ns length) {
    require_ok(gyre_loop_advance(loop, length));
}

static void free_step(gyre_loop *loop, gyre_ns length) {
    (void)length;
    gyre_loop_free(loop);
}

/* ---- The loops ---- */

void loops_start(struct scene *scene) {
    own_time = real_now() + GYRE_SEC(3600);
    for (size_t i = 0; i < scene->plan->loop_count; i++) {
        scene->loops[i] = new_loop_with((gyre_loop_options){
            .clock = scene->plan->has_own_clock ? GYRE_CLOCK_BOOTTIME : GYRE_CLOCK_VIRTUAL,
            .max_buffered = scene->plan->max_buffered,
        });
    }
    require_ok(gyre_bucket_new(&scene->bucket, 4 * BANDWIDTH, 0));
    if (scene->plan->has_threads) {
        require(sem_init(&runner.begun, 0, 0) == 0 && sem_init(&runner.done, 0, 0) == 0);
        runner.thread = start_thread(run_steps, NULL);
    }
}

void loops_stop(struct scene *scene) {
    for (size_t i = 0; i < MAX_LOOPS; i++) {
        loops_free(scene, i);
    }
    gyre_bucket_release(scene->bucket);
    if (scene->plan->has_threads) {
        begin_step(NULL, NULL, 0);
        join_thread(runner.thread);
        require(sem_destroy(&runner.begun) == 0 && sem_destroy(&runner.done) == 0);
    }
}

gyre_loop *loop_of(const struct node *node) {
    return node->chain->scene->loops[node->loop];
}

void loops_turn(struct scene *scene) {
    if (!scene->loops_are_stalled) {
        step_all(scene, scene->loops, turn_step, 0);
    }
}

void loops_pass_time(struct scene *scene, gyre_ns length) {
    scene->now += length;
    if (scene->plan->has_own_clock) {
        own_time += length;
        loops_turn(scene);
    } else {
        step_all(scene, scene->loops, advance_step, length);
    }
}

void loops_free(struct scene *scene, size_t which) {
    gyre_loop *chosen[MAX_LOOPS] = {0};
    chosen[which] = scene->loops[which];
    scene->loops[which] = NULL;
    FOR_EACH_CHAIN(chain, scene) {
        FOR_EACH_NODE(node, chain) {
            if (node->plan->loop == which && node->left.link && node->left.link->listener) {
                node->left.link->listener = NULL;
                node->left.link->is_listening = false;
            }
        }
    }
    step_all(scene, chosen, free_step, 0);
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
