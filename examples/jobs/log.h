#ifndef JOBS_LOG_H
#define JOBS_LOG_H

/* Writes one line to stderr, as `complain` does. While stderr has no room, lines are counted and
 * left out: a log reader that has stalled must not stop the loop. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

#endif
