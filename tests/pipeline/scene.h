/* A plan while it runs. property.c says what is tested, and which file does what. */
#ifndef TESTS_PIPELINE_SCENE_H
#define TESTS_PIPELINE_SCENE_H

#include "pipeline/plan.h"

#define PROXY_HEADER "PROXY TCP4 192.0.2.1 192.0.2.2 1111 2222\r\n"

enum {
    MAX_PIECE = 64 * 1024, /* the most that an end writes at a time */
    SMALL_PIECE = 1024,    /* fits an empty queue under any limit */
    STORY_SIZE = 32 * 1024,
};

/* One node's end of a link. */
struct side {
    struct node *node;
    struct link *link; /* NULL at the outside of an end */
    enum {
        UNBORN,
        CONNECTING,
        OPEN,
        CLOSED
    } state;
    gyre_conn *conn;
    int fd;            /* a peer's, or that of a connection that is moving; else -1 */
    bool is_ready;     /* on_ready has run */
    bool is_held;      /* by its node */
    bool is_backed_up; /* a pump has paused it for the other side's sake */
    bool saw_eof;      /* in a pump */
    bool was_told;     /* its owner knows that it ended badly */
    gyre_close_reason reason;
    gyre_ns closed_at;
};

struct link {
    const struct link_plan *plan;
    struct side *dialler, *acceptor;
    char address[GYRE_ADDRESS_TEXT_SIZE];
    bool is_listening;
    gyre_listener *listener;
    bool closes_idle; /* in a drain */
};

struct node {
    const struct node_plan *plan;
    const struct role *role;
    struct chain *chain;
    size_t index;
    struct side left, right; /* towards the source, and the sink */
    struct stream *in, *out; /* of an end */
    bool is_stalled;
    size_t loop; /* that it is on, or moving to */
    size_t moves_wanted;
    bool is_moving, has_moved;
    struct peer *peer;
    gyre_process *process;
    int file;
};

/* What a kind of node does. All are optional but `stall` and `cut`. */
struct role {
    void (*start)(struct node *node);         /* before the script, from the sink back */
    void (*act)(struct node *node);           /* between turns */
    bool (*is_busy)(const struct node *node); /* it will do more, whatever the loops do */
    void (*stall)(struct node *node);         /* is_stalled has changed */
    void (*cut)(struct node *node);
    void (*stop)(struct node *node); /* after the loops have been freed */

    /* From its connections. */
    void (*on_open)(struct side *side);
    void (*on_ready)(struct side *side);
    size_t (*on_data)(struct side *side, const void *bytes, size_t len);
    void (*on_eof)(struct side *side);
    void (*on_drain)(struct side *side);
    void (*on_close)(struct side *side);
};

extern const struct role peer_role, program_role, relay_role, pump_role, child_role, file_role;

/* Why gyre may lose bytes of a chain. See health.c. */
struct health {
    const char *excuse; /* the first, or NULL */
    bool was_reset;     /* by a peer, which does not excuse the loss of what is due */
    gyre_ns blocked_for, unready_for, half_closed_for;
    size_t written; /* by both ends, when time last passed */
};

/* One direction of a chain, as its two ends see it. */
struct stream {
    struct node *writer, *reader;
    size_t wanted;     /* by the script so far */
    bool wants_finish; /* after that */
    size_t written;
    bool is_finished;  /* the writer has given its word that `written` is all */
    bool owed_nothing; /* the writer's connection ended while it was neither held nor paused */
    size_t received;
    enum ending {
        NO_END,
        CLEAN_END,
        BAD_END
    } ending;
    gyre_ns ended_at;
    bool ended_early;     /* before the writer had finished */
    struct health health; /* of the chain, when it ended */
    size_t due;           /* what gyre is known to have read before the writer's reset */
};

struct chain {
    const struct chain_plan *plan;
    struct scene *scene;
    size_t index;
    struct node nodes[MAX_NODES];
    struct link links[MAX_NODES - 1];
    struct stream forward, back;
    struct health health;
};

struct scene {
    const struct plan *plan;
    gyre_loop *loops[MAX_LOOPS]; /* NULL once freed */
    gyre_bucket *bucket;
    size_t arrivals; /* of connections that moved */
    bool loops_are_stalled;
    bool is_running_out; /* the script is over */
    gyre_ns now;
    uint64_t moves; /* counts whatever a node does or is told */
    struct chain chains[MAX_CHAINS];
    const char *broken_rule; /* the first, or NULL */
    char story[STORY_SIZE];
    size_t story_len;
};

#define FOR_EACH_CHAIN(each, scene)                                                                \
    for (struct chain * (each) = (scene)->chains;                                                  \
         (each) < (scene)->chains + (scene)->plan->chain_count; (each)++)

#define FOR_EACH_NODE(each, chain)                                                                 \
    for (struct node * (each) = (chain)->nodes;                                                    \
         (each) < (chain)->nodes + (chain)->plan->node_count; (each)++)

static inline struct side *other_side(struct side *side) {
    return side == &side->node->left ? &side->node->right : &side->node->left;
}

static inline struct side *far_side(const struct side *side) {
    return side == side->link->dialler ? side->link->acceptor : side->link->dialler;
}

/* The one side that an end has. */
static inline struct side *side_of(struct node *end) {
    return end->index == 0 ? &end->right : &end->left;
}

/* ---- scene.c ---- */

/* Runs the plan, and leaves the outcome in `scene`. */
void play(struct scene *scene, const struct plan *plan);

/* ---- loops.c ---- */

void loops_start(struct scene *scene);
void loops_turn(struct scene *scene);
void loops_pass_time(struct scene *scene, gyre_ns length);
void loops_free(struct scene *scene, size_t which);
void loops_stop(struct scene *scene);
gyre_loop *loop_of(const struct node *node);

/* Around each callback, as the loops may take their turns at the same time. */
void scene_lock(const struct scene *scene);
void scene_unlock(const struct scene *scene);

/* Grows whenever a byte moves, a callback runs or a node acts. */
uint64_t progress(const struct scene *scene);

/* ---- quiet.c ---- */

void take_turn(struct scene *scene);
void run_until_quiet(struct scene *scene);
void pass_time(struct scene *scene, gyre_ns length);

/* ---- link.c ---- */

void link_choose_address(struct link *link);
void link_listen(struct link *link);

/* Opens a node's right side with gyre. Without success, that side is CLOSED and was told. */
bool link_dial(struct node *node);

gyre_conn_options side_options(struct side *side);
void side_opened(struct side *side);
void side_hold(struct side *side, bool is_held);
void side_apply_pause(struct side *side);

/* -1 unless it has a socket. The counts are the kernel's, and 0 without one. */
int side_fd(const struct side *side);
int side_unread(const struct side *side);
int side_unacknowledged(const struct side *side);

/* `stall` and `cut` for a node with connections. */
void pause_sides(struct node *node);
void abort_sides(struct node *node);

/* ---- move.c ---- */

void move_if_wanted(struct node *node);

/* The move is over, by on_moved or by on_close. */
void side_arrived(struct side *side, gyre_conn *conn);

/* ---- peer.c, child.c and file.c ---- */

bool peer_has_unsent(const struct node *node);
bool child_spawn(struct node *node);
bool file_adopt(struct node *node);

/* ---- stream.c ---- */

/* The next bytes that the writer should write, of which there are at most MAX_PIECE. */
size_t stream_next(const void **bytes, const struct stream *stream);
bool stream_should_finish(const struct stream *stream);
void stream_wrote(struct stream *stream, size_t len);
void stream_finished(struct stream *stream);
void stream_received(struct stream *stream, const void *bytes, size_t len);
void stream_ended(struct stream *stream, enum ending ending, const char *how);

/* ---- health.c ---- */

void health_excuse(struct chain *chain, const char *excuse);
void health_note_time(struct chain *chain, gyre_ns length);
void health_note_finish(const struct stream *stream);
void health_note_stall(struct node *node);
void health_note_cut(struct node *node);

/* ---- oracle.c ---- */

bool chain_is_over(struct chain *chain);
void judge(struct chain *chain);

/* ---- story.c ---- */

/* Each adds to the scene's story. A NULL event is the end of the script. */
void tell_plan(struct scene *scene);
void tell_event(struct scene *scene, const struct event *event);
__attribute__((format(printf, 2, 3))) void tell(const struct node *node, const char *format, ...);

/* Records that the scene has failed. `rule` is a fixed text. */
__attribute__((format(printf, 3, 4))) void blame(const struct node *node, const char *rule,
                                                 const char *format, ...);

#endif
