/* The way up through a connection's filters. */
#ifndef GYRE_IO_CONN_STREAM_FILTER_INPUT_H
#define GYRE_IO_CONN_STREAM_FILTER_INPUT_H

#include "io/conn/state/stack.h"

/* Bytes from the socket. */
void gyre__stack_input(struct gyre__stack *stack, const void *bytes, size_t len);

/* Starts layers, and offers them their inboxes and EOF, as far as that is due. */
void gyre__stack_settle(struct gyre__stack *stack);

#endif
