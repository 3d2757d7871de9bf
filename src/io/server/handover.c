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
    struct gyre__listen_sockets sockets;
    int *fds;
    size_t fd_capacity;
    char *variable;
    size_t variable_len, variable_capacity;
};

static struct offer *offer_of(gyre_handover *handover) {
    return (struct offer *)(void *)handover;
}

static void free_offer(struct offer *offer) {
    gyre__listen_sockets_truncate(&offer->sockets, 0);
    free(offer->fds);
    free(offer->variable);
    free(offer);
}

/* Doubles, so that adding listeners one by one takes linear time. The contents stay valid. */
static int make_room(struct offer *offer, const struct gyre__listen_sockets *more) {
    size_t fd_count = offer->public.fd_count + more->count;
    if (fd_count > offer->fd_capacity) {
        int *fds = reallocarray(offer->fds, 2 * fd_count, sizeof *fds);
        if (!fds) {
            return -ENOMEM;
        }
        offer->public.fds = offer->fds = fds;
        offer->fd_capacity = 2 * fd_count;
    }
    size_t size = offer->variable_len + sizeof prefix;
    for (size_t i = 0; i < more->count; i++) {
        size += LONGEST_ENTRY_BUT_FOR_NAME + strlen(more->each[i]->name);
    }
    if (!offer->variable || size > offer->variable_capacity) {
        char *variable = realloc(offer->variable, 2 * size);
        if (!variable) {
            return -ENOMEM;
        }
        offer->public.variable = offer->variable = variable;
        offer->variable_capacity = 2 * size;
    }
    if (offer->variable_len == 0) {
        memcpy(offer->variable, prefix, sizeof prefix);
        offer->variable_len = strlen(prefix);
    }
    return 0;
}

static void describe(struct offer *offer, const struct gyre__listen_socket *sock) {
    struct stat status = {0};
    (void)fstat(sock->fd, &status);
    offer->variable_len += (size_t)snprintf(
        offer->variable + offer->variable_len, offer->variable_capacity - offer->variable_len,
        "%s%c%" PRIu64 "=%s", offer->public.fd_count > 0 ? ":" : "",
        sock->origin == GYRE__SOCKET_ADOPTED ? 'a' : 'b', (uint64_t)status.st_ino, sock->name);
    offer->fds[offer->public.fd_count++] = sock->fd;
}

int gyre__handover_add(gyre_handover **handover, const struct gyre__listen_sockets *sockets) {
    struct offer *offer = *handover ? offer_of(*handover) : calloc(1, sizeof *offer);
    if (!offer) {
        return -ENOMEM;
    }
    int error = make_room(offer, sockets);
    if (error == 0) {
        error = gyre__listen_sockets_append(&offer->sockets, sockets);
    }
    if (error < 0) {
        if (!*handover) {
            free_offer(offer);
        }
        return error;
    }
    for (size_t i = 0; i < sockets->count; i++) {
        describe(offer, sockets->each[i]);
        sockets->each[i]->offers++;
    }
    *handover = &offer->public;
    return 0;
}

void gyre_handover_end(gyre_handover *handover, bool taken) {
    if (!handover) {
        return;
    }
    struct offer *offer = offer_of(handover);
    for (size_t i = 0; i < offer->sockets.count; i++) {
        struct gyre__listen_socket *sock = offer->sockets.each[i];
        if (taken) { /* first, so that it never seems private in between */
            sock->is_handed_over = true;
        }
        sock->offers--;
    }
    free_offer(offer);
}
