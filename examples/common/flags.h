/* The examples' command lines, and their one-line errors. */
#ifndef EXAMPLES_FLAGS_H
#define EXAMPLES_FLAGS_H

#include <gyre/gyre.h>

/* Set exactly one of the five targets. A list has up to 31 flags, and ends with {0}. */
struct flag {
    const char *name;
    const char *value_name; /* such as "ADDRESS"; none for `on` */
    const char *help;
    const char *preset; /* the default, written as a user would */
    const char **text;
    gyre_ns *duration;
    gyre_ns *timeout; /* a duration for which 0 means never, where gyre would take its default */
    size_t *count;
    bool *on;
};

struct command {
    const char *summary;
    const char *operands; /* such as "URL...", or NULL if there are none */
    const struct flag *flags;
};

/* Fills the flags' targets and returns the index of the first operand. It exits after --help, and
 * on anything it cannot read. */
int parse_command_line(int argc, char **argv, const struct command *command);

/* Prints "program: message" as one line, whatever the arguments contain. `die` then exits. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void die(const char *format, ...);

/* Flushes stdout, and dies if any of it was lost. */
void flush_output(void);

/* strerror for the negative errno of a call that took an address, in words that fit. */
const char *address_error(int error);

#endif
