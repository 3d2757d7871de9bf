#include "common/bench.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_OPTIONS = 16
};

static noreturn void show_help(const char *purpose, const struct bench_option *options) {
    printf("%s\n\n", purpose);
    for (const struct bench_option *option = options; option->name; option++) {
        printf("  --%-14s %s", option->name, option->help);
        if (option->number) {
            printf(" (default %" PRId64 ")", *option->number);
        } else if (*option->text) {
            printf(" (default %s)", *option->text);
        }
        putchar('\n');
    }
    exit(0);
}

static void set_option(const struct bench_option *option, const char *value) {
    if (!option->number) {
        *option->text = value;
        return;
    }
    char *end;
    int64_t number = strtoll(value, &end, 10);
    if (end == value || *end || number < option->min || number > option->max) {
        bench_fail("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                   option->name, option->min, option->max, value);
    }
    *option->number = number;
}

void bench_parse(int argc, char **argv, const char *purpose, const struct bench_option *options) {
    struct option known[MAX_OPTIONS + 2] = {{.name = "help"}};
    for (size_t i = 0; i < MAX_OPTIONS && options[i].name; i++) {
        known[i + 1] = (struct option){.name = options[i].name, .has_arg = required_argument};
    }
    int found, index = 0;
    while ((found = getopt_long(argc, argv, "", known, &index)) != -1) {
        if (found == '?') {
            exit(1); /* getopt_long has said why */
        }
        if (index == 0) {
            show_help(purpose, options);
        }
        set_option(&options[index - 1], optarg);
    }
    if (optind < argc) {
        bench_fail("unexpected argument '%s'; try --help", argv[optind]);
    }
}

size_t bench_choose(const char *name, const char *const *names) {
    for (size_t i = 0; names[i]; i++) {
        if (strcasecmp(name, names[i]) == 0) {
            return i;
        }
    }
    bench_fail("'%s' is none of the choices; try --help", name);
}
