/* A connection's options: their defaults and rules, and the sharing of them. */
#include "io/conn/state/profile.h"
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/state/bucket.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* ---- Defaults ---- */

static gyre_ns time_or(gyre_ns given, gyre_ns standard) {
    return given != 0 ? given : standard;
}

static size_t size_or(size_t given, size_t standard) {
    return given != 0 ? given : standard;
}

static struct gyre__limits limits_for(const gyre_conn_options *options) {
    const size_t kib = 1024;
    struct gyre__limits limits = {
        .max_input = size_or(options->max_input, kib * kib),
        .max_output = size_or(options->max_output, 64 * kib * kib),
    };
    limits.high_mark =
        size_or(options->high_mark, (size_t)gyre__lesser(limits.max_output, 256 * kib));
    limits.low_mark = size_or(options->low_mark, limits.high_mark / 4);
    return limits;
}

static void fill_times(struct gyre__profile *profile) {
    const gyre_conn_options *options = &profile->options;
    bool is_patient = profile->origin.has_no_default_timeouts;
    profile->lengths = (struct gyre__lengths){
        .period =
            {
                [GYRE_TIMEOUT_IDLE] = time_or(options->idle_timeout, is_patient ? GYRE_NEVER : 0),
                [GYRE_TIMEOUT_READ] =
                    time_or(options->read_timeout, profile->origin.owner ? 0 : GYRE_NEVER),
                [GYRE_TIMEOUT_WRITE] =
                    time_or(options->write_timeout, is_patient ? GYRE_NEVER : GYRE_SEC(60)),
            },
        .linger = time_or(options->linger_timeout, GYRE_SEC(5)),
    };
    profile->handshake_timeout =
        time_or(options->handshake_timeout, is_patient ? GYRE_NEVER : GYRE_SEC(10));
    profile->rate_grace = time_or(options->rate_grace, GYRE_SEC(5));
}

gyre_ns gyre__options_connect_timeout(const gyre_conn_options *options) {
    return time_or(options->connect_timeout, GYRE_SEC(30));
}

/* ---- Rules ---- */

int gyre__options_check(const gyre_conn_options *options) {
    if (!options) {
        return gyre__invalid("the connection's options must not be NULL");
    }
    struct gyre__limits limits = limits_for(options);
    return GYRE__CHECK({options->idle_timeout >= 0, "idle_timeout must not be negative"},
                       {options->read_timeout >= 0, "read_timeout must not be negative"},
                       {options->write_timeout >= 0, "write_timeout must not be negative"},
                       {options->connect_timeout >= 0, "connect_timeout must not be negative"},
                       {options->deadline >= 0, "deadline must not be negative"},
                       {options->linger_timeout >= 0, "linger_timeout must not be negative"},
                       {options->handshake_timeout >= 0, "handshake_timeout must not be negative"},
                       {options->rate_grace >= 0, "rate_grace must not be negative"},
                       {options->notsent_lowat <= INT_MAX, "notsent_lowat must be at most INT_MAX"},
                       {options->read_bandwidth.burst == 0 || options->read_bandwidth.rate != 0,
                        "read_bandwidth.burst needs a rate beside it"},
                       {options->write_bandwidth.burst == 0 || options->write_bandwidth.rate != 0,
                        "write_bandwidth.burst needs a rate beside it"},
                       {limits.high_mark <= limits.max_output,
                        "high_mark must be at most max_output, which is 64 MiB by default"},
                       {limits.low_mark < limits.high_mark,
                        "low_mark must be below high_mark, which by default is 256 KiB, or "
                        "max_output if that is less"});
}

/* ---- Sharing ---- */

static bool same_bandwidth(const gyre_bandwidth *a, const gyre_bandwidth *b) {
    return a->rate == b->rate && a->burst == b->burst && a->shared == b->shared;
}

bool gyre__options_same_bandwidth(const gyre_conn_options *a, const gyre_conn_options *b) {
    return same_bandwidth(&a->read_bandwidth, &b->read_bandwidth) &&
           same_bandwidth(&a->write_bandwidth, &b->write_bandwidth);
}

/* Field by field, because the padding between fields holds whatever the caller left there. */
bool gyre__options_equal(const gyre_conn_options *a, const gyre_conn_options *b) {
#define SAME(field) (a->field == b->field)
    return SAME(on_open) && SAME(on_data) && SAME(on_eof) && SAME(on_drain) && SAME(on_timeout) &&
           SAME(on_close) && SAME(idle_timeout) && SAME(read_timeout) && SAME(write_timeout) &&
           SAME(connect_timeout) && SAME(context) && SAME(deadline) && SAME(linger_timeout) &&
           SAME(max_input) && SAME(max_output) && SAME(high_mark) && SAME(low_mark) &&
           SAME(no_throttle) && SAME(on_ready) && SAME(handshake_timeout) && SAME(rate_grace) &&
           SAME(min_read_rate) && SAME(min_write_rate) && SAME(notsent_lowat) && SAME(on_flush) &&
           SAME(read_timeout_while_held) && gyre__options_same_bandwidth(a, b) &&
           memcmp(a->filters, b->filters, sizeof a->filters) == 0;
#undef SAME
}

static bool is_like(const struct gyre__profile *profile, const gyre_conn_options *options,
                    struct gyre__origin origin) {
    return profile->origin.owner == origin.owner &&
           profile->origin.is_outgoing == origin.is_outgoing &&
           profile->origin.has_no_default_timeouts == origin.has_no_default_timeouts &&
           strcmp(profile->host, origin.host ? origin.host : "") == 0 &&
           gyre__options_equal(&profile->options, options);
}

static void retain_buckets(const struct gyre__profile *profile) {
    gyre__bucket_retain(profile->options.read_bandwidth.shared);
    gyre__bucket_retain(profile->options.write_bandwidth.shared);
}

static void release_buckets(const struct gyre__profile *profile) {
    gyre_bucket_release(profile->options.read_bandwidth.shared);
    gyre_bucket_release(profile->options.write_bandwidth.shared);
}

static void make_latest(struct gyre__profile *profile) {
    if (profile->conns->latest_profile) {
        profile->conns->latest_profile->is_latest = false;
    }
    profile->conns->latest_profile = profile;
    profile->is_latest = true;
}

static struct gyre__profile *new_profile(struct gyre__conns *conns,
                                         const gyre_conn_options *options,
                                         struct gyre__origin origin) {
    const char *host = origin.host ? origin.host : "";
    size_t host_size = strlen(host) + 1;
    struct gyre__profile *profile = malloc(sizeof *profile + host_size);
    if (!profile) {
        return NULL;
    }
    *profile = (struct gyre__profile){
        .loop = conns->loop,
        .conns = conns,
        .origin = origin,
        .limits = limits_for(options),
        .options = *options,
    };
    profile->options.local_address = NULL;
    memcpy(profile->host, host, host_size);
    profile->origin.host = *host ? profile->host : NULL;
    fill_times(profile);
    retain_buckets(profile);
    return profile;
}

int gyre__profile_get(struct gyre__profile **out, struct gyre__conns *conns,
                      const gyre_conn_options *options, struct gyre__origin origin) {
    struct gyre__profile *profile = conns->latest_profile;
    if (!profile || !is_like(profile, options, origin)) {
        profile = new_profile(conns, options, origin);
        if (!profile) {
            return -ENOMEM;
        }
        make_latest(profile);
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
        release_buckets(profile);
        free(profile);
    }
}

/* ---- Moving ---- */

size_t gyre__profile_size(const struct gyre__profile *profile) {
    return sizeof *profile + strlen(profile->host) + 1;
}

void gyre__profile_copy(struct gyre__profile *copy, const struct gyre__profile *profile,
                        struct gyre__owner *owner) {
    memcpy(copy, profile, gyre__profile_size(profile));
    copy->origin.owner = owner;
    copy->origin.host = *copy->host ? copy->host : NULL;
    retain_buckets(copy);
}

struct gyre__profile *gyre__profile_settle_in(struct gyre__profile **copy,
                                              struct gyre__conns *conns) {
    struct gyre__profile *profile = conns->latest_profile;
    if (profile && is_like(profile, &(*copy)->options, (*copy)->origin)) {
        release_buckets(*copy);
        profile->references++;
        return profile;
    }
    profile = *copy;
    *copy = NULL;
    profile->loop = conns->loop;
    profile->conns = conns;
    profile->references = 1;
    make_latest(profile);
    return profile;
}
