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

#endif
