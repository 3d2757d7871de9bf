/* Casts the members, and takes the turns. */
#include "crowd/crowd.h"

#include "loop/loop.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
    AVALANCHE = 4 * BATCH_OF_WORK
};

/* In every hundred members. */
static const unsigned shares_of_crowd[MANNERS] = {
    [SILENT] = 50, [HEALTHY] = 18, [FLOODING] = 4, [ECHOING] = 1,    [DOWNLOADING] = 1,
    [PAUSED] = 7,  [STALLED] = 5,  [HOARDING] = 4, [RESETTING] = 10,
};

/* ---- Casting ---- */

/* A stride that is prime to 100 mixes the manners, and still gives each its exact share. */
static enum manner manner_at(uint64_t place) {
    enum manner manner = 0;
    for (uint64_t lot = place * 37 % 100; lot >= shares_of_crowd[manner];) {
        lot -= shares_of_crowd[manner++];
    }
    return manner;
}

static size_t between(uint64_t *random, size_t least, size_t most) {
    return least + (size_t)random_below(random, most - least + 1);
}

/* Enough for the floods together to fill every turn of the script. */
static size_t flood_size(const struct crowd *crowd) {
    size_t floods = crowd->count * (shares_of_crowd[FLOODING] + shares_of_crowd[ECHOING]) / 100;
    return SCRIPT_LENGTH * lesser(crowd->share, BATCH_BYTES / floods);
}

static struct member cast(const struct crowd *crowd, enum manner manner, uint64_t *random) {
    struct member member = {
        .manner = manner,
        .transport = UNIX, /* whose bytes arrive at once, so that turns can be counted */
        .random = random_next(random),
        .cue = (int64_t)between(random, 1, SCRIPT_LENGTH / 3),
        .is_other = random_below(random, 2),
        .waiting_since = NOT_WAITING,
    };
    switch (manner) {
    case HEALTHY:
        member.quota = between(random, 1, 60) * (SCRIPT_LENGTH / HEALTHY_PERIOD);
        member.cue %= HEALTHY_PERIOD;
        break;
    case FLOODING:
    case ECHOING:
    case DOWNLOADING:
        member.quota = between(random, flood_size(crowd) / 4 * 3, flood_size(crowd) / 4 * 5);
        break;
    case PAUSED:
        member.quota = between(random, 2 * crowd->share, 3 * crowd->share);
        member.cue += SCRIPT_LENGTH / 3;
        break;
    case HOARDING:
        member.quota = between(random, 8 * KIB, 48 * KIB);
        break;
    case RESETTING: /* half of them together */
        member.transport = random_below(random, 2) ? TCP : UNIX;
        member.quota = between(random, 0, (8 * KIB) >> random_below(random, 8));
        member.cue = member.is_other ? member.cue * 3 : SCRIPT_LENGTH / 2;
        break;
    default:
        break;
    }
    return member;
}

static void join(struct crowd *crowd, struct member *member) {
    int ends[2];
    socket_pair(ends, member->transport);
    if (member->manner == STALLED) {
        require_ok(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)));
    }
    member->peer.fd = ends[1];
    server_adopt(crowd, member, ends[0]);
}

/* The clock stands still meanwhile. */
static void shake_all_hands(struct crowd *crowd) {
    struct member *end = crowd->members + crowd->count;
    for (struct member *member = crowd->members; member < end; member++) {
        (void)peer_shakes_hands(&member->peer);
    }
    for (struct member *member = crowd->members; member < end; member++) {
        STEP_UNTIL(crowd->loop, peer_shakes_hands(&member->peer));
    }
    for (struct member *member = crowd->members; member < end; member++) {
        STEP_UNTIL(crowd->loop, member->is_ready);
    }
    require_ok(gyre_loop_advance(crowd->loop, 0));
    for (struct member *member = crowd->members; member < end; member++) {
        peer_receive(&member->peer, SIZE_MAX); /* such as session tickets */
        server_begin(member);
    }
    require_ok(gyre_loop_advance(crowd->loop, 0));
}

/* ---- Playing ---- */

static void start_avalanche(gyre_loop *loop, void *data) {
    (void)loop, (void)data;
    chores_start_timers(AVALANCHE, AVALANCHE_AT * TURN);
}

static void take_turn(struct crowd *crowd) {
    /* gyre_loop_advance would serve all input before it moved the clock, and never be behind. */
    crowd->loop->clock.virtual_now = ++crowd->turn * TURN;
    crowd->broadcast_receipts = 0;
    for (struct member *member = crowd->members; member < crowd->members + crowd->count; member++) {
        peer_act(crowd, member);
        server_act(crowd, member);
    }
    if (crowd->turn % BROADCAST_PERIOD == 0 && crowd->turn / BROADCAST_PERIOD <= BROADCASTS) {
        server_broadcast(crowd);
    }
    require_ok(gyre_loop_step(crowd->loop, 0));
    audit_turn(crowd);
}

static bool is_over(const struct crowd *crowd) {
    struct chores_report chores = chores_report();
    return crowd->open == 0 && chores.fired == chores.started && chores.delivered == chores.posted;
}

static size_t share_for(const gyre_loop_options *options) {
    return lesser(lesser(options->receive_buffers, 4) * options->receive_buffer_size, 64 * KIB);
}

void run_crowd(struct outcome *outcomes, size_t count, uint64_t seed, gyre_loop_options options) {
    struct crowd crowd = {
        .loop = new_loop_with(options),
        .options = options,
        .share = share_for(&options),
        .stream_file = open_stream_file(),
        .members = test_malloc(count * sizeof *crowd.members),
        .count = count,
    };
    (void)codec_filter(false); /* its settings are no part of the loop's memory */
    chores_begin(crowd.loop);
    audit_empty_loop();
    for (size_t i = 0, first = (size_t)random_below(&seed, 100); i < count; i++) {
        crowd.members[i] = cast(&crowd, manner_at(first + i), &seed);
        join(&crowd, &crowd.members[i]);
    }
    require_ok(gyre_loop_post(crowd.loop, start_avalanche, NULL));
    shake_all_hands(&crowd);
    audit_begin(&crowd);
    for (gyre_ns limit = real_now() + GYRE_SEC(120); !is_over(&crowd);) {
        require(real_now() < limit && "an ending is lost");
        take_turn(&crowd);
    }
    audit_end(&crowd);
    gyre_loop_free(crowd.loop);
    for (size_t i = 0; i < count; i++) {
        struct member *member = &crowd.members[i];
        if (member->peer.fd >= 0 && member->manner != STALLED) {
            require(peer_reaches_end(&member->peer));
            audit_delivery(member);
        }
        outcomes[i] = member->outcome;
        outcomes[i].delivered = member->peer.received;
        peer_close(&member->peer);
    }
    test_free(crowd.members);
    close(crowd.stream_file);
}
