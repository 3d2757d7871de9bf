/* The journal's folder and files; docs/journal.md has their format. All of this may block. */
#ifndef JOURNAL_DISK_H
#define JOURNAL_DISK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Makes the folder if need be, and locks it until the process ends. Exits if that fails. */
int disk_open_folder(const char *path);

/* The front of a file, in whole lines. */
struct extent {
    uint64_t size, lines;
};

/* What is known of a topic's file; all zero if nothing is. */
struct contents {
    dev_t device;
    ino_t inode;
    struct extent durable;
    bool has_failed; /* so what lies past that extent cannot be trusted */
};

/* Opens a topic's file for appending, and returns a descriptor or a negative errno. On success
 * `known->durable` covers the whole file, and the file's name is durable too. */
int disk_open_topic(int folder, const char *name, struct contents *known);

#endif
