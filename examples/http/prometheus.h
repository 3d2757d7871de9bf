#ifndef HTTP_PROMETHEUS_H
#define HTTP_PROMETHEUS_H

#include <gyre/gyre.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4"

/* Writes each loop's statistics in Prometheus's text format, with its index as the label `thread`.
 * The caller frees the text; NULL if memory ran out. */
char *prometheus_format(const gyre_group *group);

#endif
