/* A log of failed handshakes and broken filters, which a peer can neither flood nor forge: it gets
 * ten lines in ten seconds, and the next line counts those left out. Any thread. */
#ifndef EXAMPLES_FAILURES_H
#define EXAMPLES_FAILURES_H

#include <gyre/gyre.h>

/* Call in on_close. `who` names a server that was dialled, and is NULL for a client. Other endings
 * are not logged, nor is a client that left without a word, as health checks do. */
void log_failure(const gyre_conn *conn, const char *who, gyre_close_reason reason, int error);

#endif
