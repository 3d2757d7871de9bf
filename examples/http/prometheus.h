#ifndef HTTP_PROMETHEUS_H
#define HTTP_PROMETHEUS_H

#include <gyre/gyre.h>

/* Writes each loop's statistics in Prometheus's text format, with its index as the label `thread`.
 * The caller frees the text; NULL if memory ran out. */
char *prometheus_format(const gyre_stats *stats, size_t loops);

#endif
