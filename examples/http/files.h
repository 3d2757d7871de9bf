/* Opens the files below one folder, and no others. */
#ifndef HTTP_FILES_H
#define HTTP_FILES_H

#include "status.h"

#include <gyre/gyre.h>

/* Exits with one line unless the folder can be served. */
void files_check_root(const char *path);

struct file {
    enum status status;
    const char *fault; /* unless the status is OK; a fixed text */
    int fd;            /* if it is: a regular file, which the callback now owns */
    uint64_t size;
    const char *content_type;
};

typedef void file_opened_fn(gyre_conn *conn, const struct file *file);

/* Opens `path`, which is relative to the folder that `root` names at this moment. If the kernel has
 * the name in its cache, `opened` runs inside this call. Otherwise a job waits for the disk, and
 * `opened` runs afterwards, unless the connection has ended. */
void files_open(gyre_conn *conn, const char *root, const char *path, file_opened_fn *opened);

#endif
