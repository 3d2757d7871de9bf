#include "part_file.h"
#include "flags.h"

#include <errno.h>
#include <stdlib.h>

static struct part_file *open_files;

bool part_file_open(struct part_file *file, const char *folder, size_t number) {
    if (asprintf(&file->path, "%s/%zu", folder, number) < 0 ||
        asprintf(&file->partial_path, "%s.part", file->path) < 0) {
        die("out of memory");
    }
    file->stream = fopen(file->partial_path, "we");
    if (!file->stream) {
        file->error = errno;
        free(file->path);
        free(file->partial_path);
        return false;
    }
    file->next = open_files;
    open_files = file;
    return true;
}

bool part_file_write(struct part_file *file, const char *bytes, size_t len) {
    if (fwrite(bytes, 1, len, file->stream) < len) {
        file->error = errno;
    }
    return file->error == 0;
}

void part_file_close(struct part_file *file, bool whole) {
    if (!file->stream) {
        return;
    }
    if (fclose(file->stream) != 0 ||
        (whole && !file->error && rename(file->partial_path, file->path) != 0)) {
        file->error = errno;
    }
    if (!whole || file->error) {
        (void)remove(file->partial_path);
    }
    file->stream = NULL;
    free(file->path);
    free(file->partial_path);

    struct part_file **link = &open_files;
    while (*link != file) {
        link = &(*link)->next;
    }
    *link = file->next;
}

void part_file_discard_all(void) {
    while (open_files) {
        part_file_close(open_files, false);
    }
}
