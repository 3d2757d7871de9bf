/* A file under test, on a disk that the linker puts between the library and the system. */
#ifndef TESTS_FILE_DISK_H
#define TESTS_FILE_DISK_H

#include "conn/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum disk_call {
    WRITE,
    SYNC,
    CLOSE,
    DISK_CALLS,
};

/* It applies to the descriptor of the latest open_file. */
extern struct disk {
    atomic_int fd;
    atomic_int calls[DISK_CALLS];   /* that have begun */
    atomic_int stalls[DISK_CALLS];  /* a call waits while this is set */
    atomic_int failing[DISK_CALLS]; /* the call with this number, from 1, fails with EIO */
    atomic_int on_main_thread;      /* calls that were made there */
    atomic_size_t longest_write;    /* 0 for any */
    atomic_size_t durable;          /* the file's size when the last good sync began */
    atomic_bool has_no_cache;       /* for every descriptor */
} disk;

struct file {
    struct rig rig;
    int witness; /* another descriptor of the file */
    int syncs_asked, syncs_done, syncs_failed, sync_error;
    size_t covered[256]; /* by each sync */
};

/* A descriptor of a new file that holds the first `len` bytes of the stream. */
int make_file(struct file *file, int flags, size_t len);

/* Adopts such a file, and resets the disk. With a NULL `loop` it gets its own, on the real clock.
 */
void open_file(struct file *file, gyre_loop *loop, int flags, size_t len,
               gyre_conn_options options);

/* Frees the loop, if any, and checks that on_close and every sync's callback have run. */
void close_file(struct file *file);

/* Its callback checks the order, and for the disk's file that the bytes are durable. */
void ask_for_sync(struct file *file);

size_t file_size(const struct file *file);

/* The file holds the first `len` bytes of the stream, and no more. */
void expect_contents(const struct file *file, size_t len);

/* Takes turns until on_close has run, and checks its arguments. */
void expect_end(struct file *file, gyre_close_reason reason, int error);

#endif
