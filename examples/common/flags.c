#include "flags.h"
#include "duration.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_FLAGS = 31,
    FIRST_FLAG = 256, /* getopt's value for it: above every short option */
};

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list values) {
    char line[1024];
    (void)vsnprintf(line, sizeof line, format, values);
    for (char *each = line; *each; each++) {
        if (iscntrl((unsigned char)*each)) {
            *each = '?';
        }
    }
    (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void complain(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
}

void die(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
    exit(EXIT_FAILURE);
}

void flush_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) {
        die("cannot write the output");
    }
}

const char *address_error(int error) {
    switch (error) {
    case -ERANGE:
        return "the port is above 65535";
    case -ENAMETOOLONG:
        return "the path or name is too long";
    case -ENXIO:
        return "no such host name";
    default:
        return gyre_strerror(error);
    }
}

static const char *parse_count(size_t *out, const char *text) {
    char *end;
    errno = 0;
    *out = strtoul(text, &end, 10);
    if (end == text || strchr(text, '-') || end[strspn(end, " \t\r\n")] != '\0') {
        return "expected a whole number";
    }
    return errno == ERANGE ? "the number is too large" : NULL;
}

static void set_flag(const struct flag *flag, const char *value) {
    const char *problem = NULL;
    if (flag->on) {
        *flag->on = true;
    } else if (flag->text) {
        *flag->text = value;
    } else if (flag->duration) {
        problem = parse_duration(flag->duration, value);
    } else if (flag->timeout) {
        problem = parse_duration(flag->timeout, value);
        if (!problem && *flag->timeout == 0) {
            *flag->timeout = GYRE_NEVER;
        }
    } else {
        problem = parse_count(flag->count, value);
    }
    if (problem) {
        die("--%s '%s': %s", flag->name, value, problem);
    }
}

static _Noreturn void show_help(const struct command *command) {
    printf("Usage: %s [OPTION]...%s%s\n%s\n\n", program_invocation_short_name,
           command->operands ? " " : "", command->operands ? command->operands : "",
           command->summary);
    for (const struct flag *flag = command->flags; flag->name; flag++) {
        char usage[64];
        (void)snprintf(usage, sizeof usage, "--%s %s", flag->name,
                       flag->on ? "" : flag->value_name);
        printf("  %-27s %s", usage, flag->help);
        if (flag->preset) {
            printf(" (default %s)", flag->preset);
        }
        printf("\n");
    }
    printf("  %-27s show this text\n", "--help");
    flush_output();
    exit(EXIT_SUCCESS);
}

/* The next file or socket would get the number of a closed stream, and with it the program's
 * output. The stand-in faces the wrong way, so using the stream still fails. */
static void reserve_closed_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) {
            (void)open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
}

int parse_command_line(int argc, char **argv, const struct command *command) {
    reserve_closed_streams();
    struct option options[MAX_FLAGS + 2] = {{.name = "help", .val = 'h'}};
    for (int i = 0; i < MAX_FLAGS && command->flags[i].name; i++) {
        const struct flag *flag = &command->flags[i];
        options[i + 1] = (struct option){flag->name, !flag->on, NULL, FIRST_FLAG + i};
        if (flag->preset) {
            set_flag(flag, flag->preset);
        }
    }
    for (int found; (found = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (found == 'h') {
            show_help(command);
        } else if (found == ':') {
            die("%s needs a value; see --help", argv[optind - 1]);
        } else if (found == '?' && (optopt >= FIRST_FLAG || optopt == 'h')) {
            die("'%s': that option takes no value", argv[optind - 1]);
        } else if (found == '?' && optopt != 0) {
            die("unknown option '-%c'; see --help", optopt);
        } else if (found == '?') {
            die("unknown or ambiguous option '%s'; see --help", argv[optind - 1]);
        }
        set_flag(&command->flags[found - FIRST_FLAG], optarg);
    }
    if (optind < argc && !command->operands) {
        die("unexpected argument '%s'; see --help", argv[optind]);
    }
    return optind;
}
