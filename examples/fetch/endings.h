/* Cleans up when the program ends early: by exit, as in `die`, or by a signal to stop. */
#ifndef FETCH_ENDINGS_H
#define FETCH_ENDINGS_H

#include <gyre/gyre.h>

/* Call it before any thread is made. The program still dies of the signal, so that a shell script
 * which runs it stops too. Writes that would raise SIGPIPE or SIGXFSZ only fail. */
void clean_up_at_any_ending(gyre_loop *loop, void (*clean_up)(void));

/* Returns once a line can be written to `fd`. A write that blocked would keep the loop from
 * hearing the signals, which this heeds meanwhile. */
void await_room(int fd);

#endif
