/* Refusing a bad option or argument with a sentence, which gyre_strerror then gives.
 *
 * So that no sentence outlives its failure, every -EINVAL either sets the sentence or clears it:
 * never return a bare -EINVAL. A sentence names the option and the rule, starts in lower case, and
 * has no full stop, as in "tick must be from 10 us to 1 s". */
#ifndef GYRE_BASE_INVALID_H
#define GYRE_BASE_INVALID_H

#include <errno.h>
#include <gyre/base.h>

/* Returns -EINVAL, and leaves a copy of `sentence` for gyre_strerror. */
static inline int gyre__invalid(const char *sentence) {
    gyre__explain(sentence);
    return -EINVAL;
}

struct gyre__rule {
    bool holds;
    const char *sentence;
};

static inline int gyre__check_rules(const struct gyre__rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!rules[i].holds) {
            return gyre__invalid(rules[i].sentence);
        }
    }
    gyre__explain(NULL);
    return 0;
}

/* Takes rules, each {condition, sentence}, and refuses with the first that is broken. Every
 * condition is evaluated. If all hold it returns 0 and clears the sentence, so that an -EINVAL from
 * the kernel later in the same call is not explained by an old one. */
#define GYRE__CHECK(...)                                                                           \
    gyre__check_rules((const struct gyre__rule[]){__VA_ARGS__},                                    \
                      sizeof((const struct gyre__rule[]){__VA_ARGS__}) /                           \
                          sizeof(struct gyre__rule))

/* Returns -errno. For a call that checks no rules, and to which the kernel may answer EINVAL. */
static inline int gyre__kernel_error(void) {
    int error = -errno;
    gyre__explain(NULL);
    return error;
}

#endif
