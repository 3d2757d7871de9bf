/* Adding and removing a connection's filters. */
#ifndef GYRE_IO_CONN_STREAM_FILTER_H
#define GYRE_IO_CONN_STREAM_FILTER_H

#include "io/conn/state/stack.h"

/* -ENOMEM, -ENOSPC. */
int gyre__stack_add(gyre_conn *conn, const gyre_filter *filter);

/* Runs on_stop; frees the stack. Both ignore NULL. */
void gyre__stack_stop(struct gyre__stack *stack);
void gyre__stack_free(struct gyre__stack *stack);

void gyre__layer_drop_input(struct gyre__layer *layer);

#endif
