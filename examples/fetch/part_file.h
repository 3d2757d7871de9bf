/* Files that get their name only once they are whole. Until then NAME is written as NAME.part.
 * Writing blocks the loop, which a server would leave to a job. */
#ifndef FETCH_PART_FILE_H
#define FETCH_PART_FILE_H

#include <stdbool.h>
#include <stdio.h>

/* Starts as zeroes. */
struct part_file {
    FILE *stream; /* NULL unless open */
    int error;    /* the errno of what failed, else 0 */
    char *path, *partial_path;
    struct part_file *next; /* among the open ones */
};

/* Opens FOLDER/NUMBER. The struct must stay in place until it is closed. */
bool part_file_open(struct part_file *file, const char *folder, size_t number);
bool part_file_write(struct part_file *file, const char *bytes, size_t len);

/* Names the file if it is `whole` and nothing failed, and otherwise removes it. Harmless on a file
 * that is not open. */
void part_file_close(struct part_file *file, bool whole);

/* Closes and removes all that are open. */
void part_file_discard_all(void);

#endif
