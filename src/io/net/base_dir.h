/* A base directory keeps a relative Unix path meaning the same file after a chdir. It is a
 * descriptor of the directory: an absolute path might not fit an address, or lead through a closed
 * directory. */
#ifndef GYRE_IO_NET_BASE_DIR_H
#define GYRE_IO_NET_BASE_DIR_H

#include <gyre/address.h>

/* `*out` suits the *at calls. It is AT_FDCWD after an error, and for an address that needs none. */
int gyre__base_dir_open(int *out, const gyre_address *address);
void gyre__base_dir_close(int base_dir);

/* connect, returning a negative errno. Needs /proc only if the program has left the directory. */
int gyre__base_dir_connect(int base_dir, int fd, const gyre_address *address);

/* The base directory of a connect that comes later. It also has the directory's path, so that it
 * can do without the descriptor while there are none to spare. */
struct gyre__saved_dir {
    int fd;     /* as from gyre__base_dir_open, or -1 */
    char *path; /* or NULL */
};

/* -ENOMEM. Call gyre__saved_dir_free even then. */
int gyre__saved_dir_init(struct gyre__saved_dir *out, const gyre_address *address);
void gyre__saved_dir_free(struct gyre__saved_dir *dir);

/* Keeps the descriptor only if the directory has no path. */
void gyre__saved_dir_close_fd(struct gyre__saved_dir *dir);

int gyre__saved_dir_connect(const struct gyre__saved_dir *dir, int fd, const gyre_address *address);

#endif
