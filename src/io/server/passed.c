#include "io/server/passed.h"
#include "base/lesser.h"
#include "io/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_PASSED_FD = 3
};

/* ---- Text ---- */

static bool read_number(uint64_t *out, const char **text) {
    const char *start = *text;
    for (*out = 0; **text >= '0' && **text <= '9'; (*text)++) {
        if (__builtin_mul_overflow(*out, 10U, out) ||
            __builtin_add_overflow(*out, (unsigned)(**text - '0'), out)) {
            return false;
        }
    }
    return *text > start;
}

static bool is_number(uint64_t *out, const char *text) {
    return read_number(out, &text) && *text == '\0';
}

static void read_name(struct gyre__passed *out, const char **text) {
    out->name = *text;
    out->name_len = strcspn(*text, ":");
    *text += out->name_len;
    *text += **text == ':';
}

bool gyre__passed_read(struct gyre__passed *out, const char **text) {
    char origin = **text;
    if (origin != 'a' && origin != 'b') {
        return false;
    }
    out->origin = origin == 'a' ? GYRE__SOCKET_ADOPTED : GYRE__SOCKET_INHERITED;
    (*text)++;
    if (!read_number(&out->inode, text) || **text != '=') {
        return false;
    }
    (*text)++;
    read_name(out, text);
    return true;
}

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value ? value : "";
}

/* ---- Descriptors ---- */

static bool has_inode(int fd, uint64_t inode) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_ino == inode;
}

/* What came through exec is not close-on-exec until a listener takes it, or until sd_listen_fds
 * marks it. So the environment can stay as it is, and still no socket is taken twice. */
bool gyre__passed_is_unclaimed(const struct gyre__passed *passed) {
    int flags = fcntl(passed->fd, F_GETFD);
    return flags >= 0 && !(flags & FD_CLOEXEC && gyre__listen_sockets_have_owned(passed->fd)) &&
           (passed->inode == 0 || has_inode(passed->fd, passed->inode));
}

/* One that the program has made close-on-exec is taken to be in its own use. */
void gyre__passed_close_unclaimed(void) {
    const char *text = variable("GYRE_HANDOVER");
    struct gyre__passed passed;
    for (int fd = FIRST_PASSED_FD; gyre__passed_read(&passed, &text); fd++) {
        if (fcntl(fd, F_GETFD) == 0 && has_inode(fd, passed.inode)) {
            close(fd);
        }
    }
}

/* ---- The index ---- */

struct gyre__passed_index {
    size_t count;
    const char *text;              /* a copy of the variable that it was made from */
    struct gyre__passed entries[]; /* `count` by descriptor, and then the same by name */
};

void gyre__passed_cache_free(struct gyre__passed_cache *cache) {
    free(cache->indexes[GYRE__PREDECESSOR]);
    free(cache->indexes[GYRE__SUPERVISOR]);
}

static int compare_names(const struct gyre__passed *a, const struct gyre__passed *b) {
    int order = memcmp(a->name, b->name, (size_t)gyre__lesser(a->name_len, b->name_len));
    return order != 0 ? order : (a->name_len > b->name_len) - (a->name_len < b->name_len);
}

static int by_name_and_fd(const void *first, const void *second) {
    const struct gyre__passed *a = first;
    const struct gyre__passed *b = second;
    int order = compare_names(a, b);
    return order != 0 ? order : a->fd - b->fd;
}

static struct gyre__passed_index *new_index(enum gyre__passer passer, const char *text,
                                            size_t count) {
    size_t text_size = strlen(text) + 1;
    struct gyre__passed_index *index =
        calloc(1, sizeof *index + 2 * count * sizeof *index->entries + text_size);
    if (!index) {
        return NULL;
    }
    index->count = count;
    index->text = text = memcpy(index->entries + 2 * count, text, text_size);
    for (size_t i = 0; i < count; i++) {
        struct gyre__passed *entry = &index->entries[i];
        entry->fd = FIRST_PASSED_FD + (int)i;
        if (passer == GYRE__SUPERVISOR) {
            entry->origin = GYRE__SOCKET_ADOPTED;
            read_name(entry, &text);
        } else if (gyre__passed_read(entry, &text)) {
            (void)gyre__socket_local_address(&entry->address, entry->fd);
        }
        index->entries[count + i] = *entry;
    }
    qsort(index->entries + count, count, sizeof *index->entries, by_name_and_fd);
    return index;
}

static int count_from_supervisor(void) {
    uint64_t number;
    if (!is_number(&number, variable("LISTEN_PID")) || number != (uint64_t)getpid()) {
        return 0;
    }
    bool is_count = is_number(&number, variable("LISTEN_FDS")) && number <= GYRE__MOST_PASSED;
    return is_count ? (int)number : -EBADMSG;
}

static int count_from_predecessor(const char *text) {
    int count = 0;
    for (struct gyre__passed passed;
         count < GYRE__MOST_PASSED && gyre__passed_read(&passed, &text);) {
        count++;
    }
    return count;
}

/* Returns how many entries it has. With none there may be no index. */
static int update_index(struct gyre__passed_index **index, enum gyre__passer passer) {
    bool is_supervisor = passer == GYRE__SUPERVISOR;
    const char *text = variable(is_supervisor ? "LISTEN_FDNAMES" : "GYRE_HANDOVER");
    bool is_same = *index && strcmp((*index)->text, text) == 0;
    int count = is_supervisor ? count_from_supervisor()
                : is_same     ? (int)(*index)->count
                              : count_from_predecessor(text);
    if (count > 0 && !(is_same && (*index)->count == (size_t)count)) {
        free(*index);
        *index = new_index(passer, text, (size_t)count);
        return *index ? count : -ENOMEM;
    }
    return count;
}

int gyre__passed_find(const struct gyre__passed **out, struct gyre__passed_cache *cache,
                      enum gyre__passer passer, const char *name) {
    int count = update_index(&cache->indexes[passer], passer);
    if (count <= 0) {
        return count;
    }
    *out = cache->indexes[passer]->entries;
    if (strcmp(name, "*") == 0) {
        return count;
    }
    const struct gyre__passed sought = {.name = name, .name_len = strlen(name)};
    const struct gyre__passed *by_name = *out + count;
    int first = 0;
    for (int end = count; first < end;) {
        int middle = first + (end - first) / 2;
        if (compare_names(&by_name[middle], &sought) < 0) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    int found = 0;
    while (first + found < count && compare_names(&by_name[first + found], &sought) == 0) {
        found++;
    }
    *out = by_name + first;
    return found;
}
