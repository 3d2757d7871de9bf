#include "prometheus.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(name) offsetof(gyre_stats, name)

static const struct metric {
    const char *name;
    enum {
        COUNTER,
        GAUGE,
        DURATION
    } kind;
    size_t offset;
    const char *help;
} metrics[] = {
    {"turns_total", COUNTER, FIELD(turns), "Turns of the loop."},
    {"wakeups_total", COUNTER, FIELD(wakeups), "Turns that began by waiting."},
    {"timers_pending", GAUGE, FIELD(timers_pending), "Timers and timeouts on the wheel."},
    {"timers_fired_total", COUNTER, FIELD(timers_fired), "Timers that have fired."},
    {"worst_timer_lateness_seconds", DURATION, FIELD(worst_lateness), "The latest a timer ran."},
    {"longest_turn_seconds", DURATION, FIELD(longest_turn), "The longest turn, less its wait."},
    {"connections", GAUGE, FIELD(connections), "Open connections."},
    {"received_bytes_total", COUNTER, FIELD(bytes_received), "Bytes that connections received."},
    {"sent_bytes_total", COUNTER, FIELD(bytes_sent), "Bytes that connections sent."},
    {"buffered_bytes", GAUGE, FIELD(bytes_buffered), "Bytes held for connections."},
    {"accept_errors_total", COUNTER, FIELD(accept_errors), "Accepts that failed."},
};

static void print_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP gyre_%s %s\n# TYPE gyre_%s %s\n", name, help, name, type);
}

static void print_metric(FILE *out, const struct metric *metric, const gyre_stats *stats,
                         size_t loops) {
    print_heading(out, metric->name, metric->kind == COUNTER ? "counter" : "gauge", metric->help);
    for (size_t i = 0; i < loops; i++) {
        uint64_t value;
        memcpy(&value, (const char *)&stats[i] + metric->offset, sizeof value);
        fprintf(out, "gyre_%s{thread=\"%zu\"} ", metric->name, i);
        if (metric->kind == DURATION) {
            fprintf(out, "%.9f\n", (double)value / (double)GYRE_SEC(1));
        } else {
            fprintf(out, "%" PRIu64 "\n", value);
        }
    }
}

static void print_closes(FILE *out, const gyre_stats *stats, size_t loops) {
    print_heading(out, "closes_total", "counter", "Connections that have closed, by reason.");
    for (gyre_close_reason reason = 0; reason < GYRE_STATS_CLOSE_REASONS; reason++) {
        const char *name = gyre_close_reason_name(reason);
        for (size_t i = 0; i < loops && strcmp(name, "unknown") != 0; i++) {
            fprintf(out, "gyre_closes_total{thread=\"%zu\",reason=\"%s\"} %" PRIu64 "\n", i, name,
                    stats[i].closes[reason]);
        }
    }
}

static char *format(const gyre_stats *stats, size_t loops) {
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    if (!out) {
        return NULL;
    }
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++) {
        print_metric(out, &metrics[i], stats, loops);
    }
    print_closes(out, stats, loops);
    bool failed = ferror(out) != 0;
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}

char *prometheus_format(const gyre_group *group) {
    size_t loops = gyre_group_size(group);
    gyre_stats *stats = calloc(loops, sizeof *stats);
    if (!stats) {
        return NULL;
    }
    for (size_t i = 0; i < loops; i++) {
        gyre_loop_stats(&stats[i], gyre_group_loop(group, i));
    }
    char *text = format(stats, loops);
    free(stats);
    return text;
}
