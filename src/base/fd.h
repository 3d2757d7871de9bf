/* Descriptors that gyre makes. */
#ifndef GYRE_BASE_FD_H
#define GYRE_BASE_FD_H

/* Takes what a call that makes a close-on-exec descriptor has returned, and gives the descriptor or
 * a negative errno. One that took the place of a closed standard stream is moved above 2, or
 * whatever the program prints would go into it. */
int gyre__fd_made(int result);

#endif
