/* One turn asks for a connection's input, closes it, and gives its number to another socket. Each
 * step is taken by a neighbour's on_close, which puts it in a settling pass of its own. */
#include "conn/rig.h"

#include <unistd.h>

static struct rig victim;
static gyre_conn *neighbours[2];
static int number, successor[2];

static void take_next_step(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason;
    (void)error;
    if (conn == neighbours[0]) {
        gyre_conn_abort(victim.conn);
        gyre_conn_abort(neighbours[1]);
    } else {
        require(victim.closes == 1 && dup2(successor[0], number) == number);
    }
}

static void resume_and_begin(gyre_loop *loop, void *data) {
    (void)loop;
    (void)data;
    gyre_conn_resume(victim.conn);
    gyre_conn_abort(neighbours[0]);
}

static void a_receive_never_takes_input_from_the_next_owner_of_the_number(void **state) {
    open_rig(&victim, state, (gyre_conn_options){0});
    number = gyre_conn_fd(victim.conn);
    gyre_conn_pause(victim.conn);
    int ends[2];
    socket_pair(ends, UNIX);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        require_ok(gyre_conn_adopt(&neighbours[i], victim.loop, ends[i],
                                   &(gyre_conn_options){.on_close = take_next_step}));
    }
    pass(&victim, 0);
    socket_pair(successor, UNIX);
    assert_int_equal(peer_send(&(struct peer){.fd = successor[1]}, 10), 10);

    require_ok(gyre_loop_post(victim.loop, resume_and_begin, NULL));
    pass(&victim, 0);
    assert_int_equal(peer_receive(&(struct peer){.fd = number}, 10), 10);
    close_rig(&victim);
    close(number);
    close(successor[0]);
    close(successor[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_receive_never_takes_input_from_the_next_owner_of_the_number),
    };
    return RUN_SUITE(tests);
}
