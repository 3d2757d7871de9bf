#include "io/conn/state/profile.h"
#include "base/invalid.h"
#include "base/lesser.h"

#include <gyre/filter.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static gyre_ns time_or(gyre_ns given, gyre_ns standard) {
    return given != 0 ? given : standard;
}

static size_t size_or(size_t given, size_t standard) {
    return given != 0 ? given : standard;
}

static void fill_defaults(gyre_conn_options *options) {
    const size_t kib = 1024;
    options->read_timeout = time_or(options->read_timeout, GYRE_NEVER);
    options->write_timeout = time_or(options->write_timeout, GYRE_SEC(60));
    options->connect_timeout = time_or(options->connect_timeout, GYRE_SEC(30));
    options->deadline = time_or(options->deadline, GYRE_NEVER);
    options->linger_timeout = time_or(options->linger_timeout, GYRE_SEC(5));
    options->handshake_timeout = time_or(options->handshake_timeout, GYRE_SEC(10));
    options->rate_grace = time_or(options->rate_grace, GYRE_SEC(5));
    options->max_input = size_or(options->max_input, kib * kib);
    options->max_output = size_or(options->max_output, 64 * kib * kib);
    options->high_mark =
        size_or(options->high_mark, (size_t)gyre__lesser(options->max_output, 256 * kib));
    options->low_mark = size_or(options->low_mark, options->high_mark / 4);
}

static int check(const gyre_conn_options *options) {
    return GYRE__CHECK({options->idle_timeout >= 0, "idle_timeout must not be negative"},
                       {options->read_timeout >= 0, "read_timeout must not be negative"},
                       {options->write_timeout >= 0, "write_timeout must not be negative"},
                       {options->connect_timeout >= 0, "connect_timeout must not be negative"},
                       {options->deadline >= 0, "deadline must not be negative"},
                       {options->linger_timeout >= 0, "linger_timeout must not be negative"},
                       {options->handshake_timeout >= 0, "handshake_timeout must not be negative"},
                       {options->rate_grace >= 0, "rate_grace must not be negative"},
                       {options->notsent_lowat <= INT_MAX, "notsent_lowat must be at most INT_MAX"},
                       {options->high_mark <= options->max_output,
                        "high_mark must be at most max_output, which is 64 MiB by default"},
                       {options->low_mark < options->high_mark,
                        "low_mark must be below high_mark, which by default is 256 KiB, or "
                        "max_output if that is less"});
}

int gyre__options_read(gyre_conn_options *out, const gyre_conn_options *given) {
    if (!given) {
        return gyre__invalid("the connection's options must not be NULL");
    }
    *out = *given;
    fill_defaults(out);
    return check(out);
}

/* Field by field, because the padding between fields holds whatever the caller left there. */
bool gyre__options_equal(const gyre_conn_options *a, const gyre_conn_options *b) {
#define SAME(field) (a->field == b->field)
    return SAME(on_open) && SAME(on_data) && SAME(on_eof) && SAME(on_drain) && SAME(on_timeout) &&
           SAME(on_close) && SAME(idle_timeout) && SAME(read_timeout) && SAME(write_timeout) &&
           SAME(connect_timeout) && SAME(context) && SAME(deadline) && SAME(linger_timeout) &&
           SAME(max_input) && SAME(max_output) && SAME(high_mark) && SAME(low_mark) &&
           SAME(no_throttle) && SAME(on_ready) && SAME(local_address) && SAME(handshake_timeout) &&
           SAME(rate_grace) && SAME(min_read_rate) && SAME(min_write_rate) && SAME(notsent_lowat) &&
           memcmp(a->filters, b->filters, sizeof a->filters) == 0;
#undef SAME
}

static bool is_like(const struct gyre__profile *profile, const gyre_conn_options *options,
                    struct gyre__origin origin) {
    return profile->origin.members == origin.members &&
           profile->origin.is_outgoing == origin.is_outgoing &&
           strcmp(profile->host, origin.host ? origin.host : "") == 0 &&
           gyre__options_equal(&profile->options, options);
}

int gyre__profile_get(struct gyre__profile **out, gyre_loop *loop, const gyre_conn_options *options,
                      struct gyre__origin origin) {
    struct gyre__conns *conns;
    int error = gyre__conns_get(&conns, loop);
    if (error < 0) {
        return error;
    }
    struct gyre__profile *profile = conns->latest_profile;
    if (!profile || !is_like(profile, options, origin)) {
        const char *host = origin.host ? origin.host : "";
        size_t host_size = strlen(host) + 1;
        profile = malloc(sizeof *profile + host_size);
        if (!profile) {
            return -ENOMEM;
        }
        *profile = (struct gyre__profile){
            .loop = loop,
            .conns = conns,
            .options = *options,
            .lengths = {{options->idle_timeout, options->read_timeout, options->write_timeout},
                        options->linger_timeout},
            .origin = origin,
            .is_latest = true,
        };
        memcpy(profile->host, host, host_size);
        profile->origin.host = *host ? profile->host : NULL;
        if (conns->latest_profile) {
            conns->latest_profile->is_latest = false;
        }
        conns->latest_profile = profile;
    }
    profile->references++;
    *out = profile;
    return 0;
}

void gyre__profile_release(struct gyre__profile *profile) {
    if (profile && --profile->references == 0) {
        if (profile->is_latest) {
            profile->conns->latest_profile = NULL;
        }
        free(profile);
    }
}
