/* Binding sockets to an address given as text, and looking after the file of a Unix one. */
#ifndef GYRE_IO_NET_BIND_H
#define GYRE_IO_NET_BIND_H

#include <gyre/address.h>
#include <sys/types.h>

/* Zeroed, it owns nothing. One that owns a file may hold a descriptor, so it has to end in
 * gyre__binding_remove_file or gyre__binding_disown_file. */
struct gyre__binding {
    gyre_address address; /* as bound, so with the port that was picked */
    bool owns_file;       /* the rest is set only then */
    int base_dir;
    dev_t device; /* these two tell the file from a successor under the same path */
    ino_t inode;
};

struct gyre__bind_options {
    int type;           /* SOCK_STREAM or SOCK_DGRAM */
    bool reuse_port;    /* this and the next are for IP only */
    bool reuse_address; /* always on for TCP, where it only overlooks TIME_WAIT */
    /* For a Unix path only: the file's permissions, whatever the umask. It never has more, not even
     * briefly. 0 leaves them to the umask. */
    mode_t mode;
};

/* Returns a bound socket, or a negative errno as listed for gyre_listen. Of a name, the first
 * address that this host has is bound. -EINVAL: an option does not suit the address. */
int gyre__bind(struct gyre__binding *out, const char *address, struct gyre__bind_options options);

struct gyre__bound_socket {
    int fd;
    struct gyre__binding binding;
};

/* As gyre__bind, but binds each address of a name that this host has, or else none. For port 0
 * they all get the same port. Returns how many sockets are in `*out`, which is the caller's to
 * free: at least one, and exactly one unless the address is a name. */
int gyre__bind_all(struct gyre__bound_socket **out, const char *address,
                   struct gyre__bind_options options);

/* Removes the socket file, if the binding owns one and it is still there. */
void gyre__binding_remove_file(struct gyre__binding *binding);

/* The same for a socket that has been closed, unless another process still has it open. */
void gyre__binding_remove_stale_file(struct gyre__binding *binding);

/* The two sides of a hand-over. The first leaves the file in place for good. The second makes a
 * binding that owns nothing the owner of the socket file now at its `address`, if there is one; it
 * leaves a relative path alone, as that started from a directory which is not known. */
void gyre__binding_disown_file(struct gyre__binding *binding);
void gyre__binding_inherit_file(struct gyre__binding *binding);

#endif
