/* Intrusive circular lists. A list is a link that serves as its own sentinel; a member's link has
 * a NULL `next` while it is in no list. */
#ifndef GYRE_BASE_LIST_H
#define GYRE_BASE_LIST_H

#include <gyre/base.h>

/* The `type` whose `member` is at `pointer`. */
#define GYRE__OWNER(pointer, type, member)                                                         \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline void gyre__list_init(struct gyre__link *list) {
    list->next = list;
    list->prev = list;
}

static inline bool gyre__list_empty(const struct gyre__link *list) {
    return list->next == list;
}

static inline bool gyre__linked(const struct gyre__link *link) {
    return link->next != NULL;
}

static inline void gyre__list_append(struct gyre__link *list, struct gyre__link *link) {
    link->next = list;
    link->prev = list->prev;
    list->prev->next = link;
    list->prev = link;
}

static inline void gyre__unlink(struct gyre__link *link) {
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = NULL;
}

/* Removes and returns the first member, or NULL if there is none. */
static inline struct gyre__link *gyre__list_pop(struct gyre__link *list) {
    struct gyre__link *first = list->next;
    if (first == list) {
        return NULL;
    }
    list->next = first->next;
    first->next->prev = list;
    first->next = NULL;
    return first;
}

/* Leaves every member in no list. */
static inline void gyre__list_clear(struct gyre__link *list) {
    while (gyre__list_pop(list)) {
    }
}

/* Moves all of `from` to the end of `list`. */
static inline void gyre__list_splice(struct gyre__link *list, struct gyre__link *from) {
    if (gyre__list_empty(from)) {
        return;
    }
    from->next->prev = list->prev;
    from->prev->next = list;
    list->prev->next = from->next;
    list->prev = from->prev;
    gyre__list_init(from);
}

#endif
