#include "io/conn/state/conn.h"

#include <stdlib.h>
#include <string.h>

static const struct gyre__parts none;

struct gyre__parts *gyre__conn_parts(gyre_conn *conn) {
    if (!conn->parts) {
        conn->parts = malloc(sizeof *conn->parts);
        if (conn->parts) {
            *conn->parts = none;
        }
    }
    return conn->parts;
}

void gyre__conn_trim_parts(gyre_conn *conn) {
    if (conn->parts && memcmp(conn->parts, &none, sizeof none) == 0) {
        free(conn->parts);
        conn->parts = NULL;
    }
}
