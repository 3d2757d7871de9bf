/* The giving side of a hand-over. */
#include "io/server/handover.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char prefix[] = "GYRE_HANDOVER=";

enum {
    LONGEST_ENTRY_BUT_FOR_NAME = sizeof ":b18446744073709551615="
};

struct offer {
    gyre_handover public;
    struct gyre__gates gates;
    int *fds; /* the variable follows them in the same block */
};

static struct offer *offer_of(gyre_handover *handover) {
    return (struct offer *)(void *)handover;
}

static size_t write_entry(char *text, size_t size, const struct gyre__gate *gate, bool is_first) {
    struct stat status = {0};
    (void)fstat(gate->fd, &status);
    return (size_t)snprintf(text, size, "%s%c%" PRIu64 "=%s", is_first ? prefix : ":",
                            gate->origin == GYRE__GATE_ADOPTED ? 'a' : 'b', (uint64_t)status.st_ino,
                            gate->name);
}

static int describe(struct offer *offer) {
    const struct gyre__gates *gates = &offer->gates;
    size_t size = sizeof prefix;
    for (size_t i = 0; i < gates->count; i++) {
        size += LONGEST_ENTRY_BUT_FOR_NAME + strlen(gates->each[i]->name);
    }
    int *fds = malloc(gates->count * sizeof *fds + size);
    if (!fds) {
        return -ENOMEM;
    }
    char *variable = (char *)(fds + gates->count);
    memcpy(variable, prefix, sizeof prefix);
    for (size_t i = 0, len = 0; i < gates->count; i++) {
        fds[i] = gates->each[i]->fd;
        len += write_entry(variable + len, size - len, gates->each[i], i == 0);
    }
    free(offer->fds);
    offer->fds = fds;
    offer->public = (gyre_handover){.fds = fds, .fd_count = gates->count, .variable = variable};
    return 0;
}

int gyre__handover_add(gyre_handover **handover, const struct gyre__gates *gates) {
    struct offer *offer = *handover ? offer_of(*handover) : calloc(1, sizeof *offer);
    if (!offer) {
        return -ENOMEM;
    }
    size_t before = offer->gates.count;
    int error = gyre__gates_append(&offer->gates, gates);
    if (error == 0) {
        error = describe(offer);
    }
    if (error < 0) {
        gyre__gates_truncate(&offer->gates, before);
        if (!*handover) {
            free(offer);
        }
        return error;
    }
    for (size_t i = 0; i < gates->count; i++) {
        gates->each[i]->offers++;
    }
    *handover = &offer->public;
    return 0;
}

void gyre_handover_end(gyre_handover *handover, bool taken) {
    if (!handover) {
        return;
    }
    struct offer *offer = offer_of(handover);
    for (size_t i = 0; i < offer->gates.count; i++) {
        struct gyre__gate *gate = offer->gates.each[i];
        if (taken) { /* first, so that it never seems private in between */
            gate->is_handed_over = true;
        }
        gate->offers--;
    }
    gyre__gates_truncate(&offer->gates, 0);
    free(offer->fds);
    free(offer);
}
