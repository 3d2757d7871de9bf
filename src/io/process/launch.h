/* From the options to a running program. It knows nothing of the loop. */
#ifndef GYRE_IO_PROCESS_LAUNCH_H
#define GYRE_IO_PROCESS_LAUNCH_H

#include <gyre/process.h>

enum {
    GYRE__STREAMS = 3
};

struct gyre__launched {
    pid_t pid;
    int pidfd;
    int pipes[GYRE__STREAMS]; /* our ends, which are non-blocking; or -1 */
};

/* Errors as for gyre_spawn. After one, no child and no descriptor is left. */
int gyre__launch(struct gyre__launched *out, const gyre_spawn_options *options);

#endif
