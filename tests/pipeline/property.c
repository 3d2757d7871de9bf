/* Random pipelines, through the public API alone. A chain leads from a source through relays and
 * children to a sink, over TCP, Unix sockets and pipes, with TLS and PROXY on some links. Either
 * end may be a file. A script writes both ways, stalls, half-closes, resets, drains, frees and
 * moves connections between loops, over hours of simulated time and under bandwidth limits.
 * Whatever happens:
 *
 * - What arrives is a prefix of what was written.
 * - A clean end means a whole stream. Where the medium has no reset, the program was told.
 * - Without a fault, nothing is lost.
 * - What gyre has read before a peer's reset is passed on before that reset.
 * - Every stream comes to an end.
 *
 *   plan.c                              draws chains and a script from the seed
 *   scene.c                             plays them
 *   peer.c, program.c, file.c           the kinds of end
 *   hops.c, child.c                     the kinds of node between them
 *   link.c, tls.c                       what joins two nodes
 *   move.c                              takes a node to another loop
 *   loops.c, quiet.c                    turns, threads and time
 *   stream.c, health.c, oracle.c        what the ends saw, what counts as a fault, and the verdict
 *   story.c                             the same in words
 *
 * GYRE_SEED is the first seed and GYRE_SEEDS their number. A seed that fails is cut down to the
 * events that it needs, and its story is printed. */
#include "pipeline/scene.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIME_TO_SHRINK GYRE_SEC(5)

enum {
    DEFAULT_SEEDS = 300,
    MOST_STORIES = 10,
};

static void drop_event(struct plan *plan, size_t which) {
    plan->event_count--;
    memmove(&plan->events[which], &plan->events[which + 1],
            (plan->event_count - which) * sizeof *plan->events);
}

static void drop_chain(struct plan *plan, size_t which) {
    plan->chain_count--;
    memmove(&plan->chains[which], &plan->chains[which + 1],
            (plan->chain_count - which) * sizeof *plan->chains);
    for (size_t i = plan->event_count; i-- > 0;) {
        struct event *event = &plan->events[i];
        if (event->chain == which && event->kind != WAIT && event->kind != STALL_LOOPS) {
            drop_event(plan, i);
        } else if (event->chain > which) {
            event->chain--;
        }
    }
}

/* Prints the story of the least part of the plan that is found to break the same rule. */
static void print_short_story(struct plan plan, const struct scene *failed) {
    static struct scene scene;
    static char story[STORY_SIZE];
    memcpy(story, failed->story, sizeof story);
    gyre_ns limit = real_now() + TIME_TO_SHRINK;
    size_t events = plan.event_count;
    for (size_t left = plan.chain_count + events; left-- > 0 && real_now() < limit;) {
        struct plan less = plan;
        if (left >= events && less.chain_count > 1) {
            drop_chain(&less, left - events);
        } else if (left < less.event_count) {
            drop_event(&less, left);
        } else {
            continue;
        }
        play(&scene, &less);
        if (scene.broken_rule == failed->broken_rule) {
            plan = less;
            memcpy(story, scene.story, sizeof story);
        }
    }
    printf("%s\n", story);
}

static void pipelines_lose_nothing_silently(void **state) {
    (void)state;
    static struct scene scene;
    const char *given = getenv("GYRE_SEEDS");
    uint64_t count = given ? strtoull(given, NULL, 0) : DEFAULT_SEEDS;
    uint64_t first = test_seed();
    size_t failures = 0, chains = 0, healthy = 0, with_bytes_due = 0, arrivals = 0;
    for (uint64_t seed = first; seed - first < count; seed++) {
        struct plan plan;
        draw_plan(&plan, seed);
        play(&scene, &plan);
        arrivals += scene.arrivals;
        FOR_EACH_CHAIN(chain, &scene) {
            chains++;
            healthy += !chain->forward.health.excuse && !chain->forward.health.was_reset;
            with_bytes_due += (!chain->forward.health.excuse && chain->forward.due > 0) ||
                              (!chain->back.health.excuse && chain->back.due > 0);
        }
        if (scene.broken_rule) {
            printf("GYRE_SEED=%" PRIu64 " GYRE_SEEDS=1 breaks: %s\n", seed, scene.broken_rule);
            if (++failures <= MOST_STORIES) {
                print_short_story(plan, &scene);
            }
            fflush(stdout);
        }
    }
    printf("Of %zu chains, %zu met no fault, and %zu had bytes due at a reset.\n", chains, healthy,
           with_bytes_due);
    printf("Connections moved %zu times.\n", arrivals);
    assert_int_equal(failures, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelines_lose_nothing_silently),
    };
    return RUN_SUITE(tests);
}
