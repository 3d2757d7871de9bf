/* Binding a socket to an address given as text, and cleaning up after a Unix one. */
#ifndef GYRE_IO_NET_BIND_H
#define GYRE_IO_NET_BIND_H

#include <gyre/address.h>
#include <sys/types.h>

struct gyre__binding {
    gyre_address address; /* as bound, so with the port that was picked */
    bool owns_file;       /* then the next two tell it from a successor under the same path */
    dev_t device;
    ino_t inode;
};

/* Returns a bound socket of `type`, or a negative errno as listed for gyre_listen. */
int gyre__bind(struct gyre__binding *out, const char *address, int type, bool reuse_port);

/* Removes the socket file, if the binding made one and it is still there. */
void gyre__binding_remove_file(struct gyre__binding *binding);

#endif
