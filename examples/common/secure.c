#include "secure.h"
#include "flags.h"

#include <errno.h>
#include <fcntl.h>
#include <gyre/tls.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct side {
    gyre_tls *tls; /* NULL if this side is plain */
    gyre_tls_options options;
    const char *password_file; /* or NULL */
    char password[1024];

    /* One reload at a time, so that a slow one cannot undo a later one. */
    bool reloading, asked_again;
    int error;
    char why[GYRE_TLS_WHY_SIZE];
};

static struct side server, client;

static const char *file_of(const struct side *side) {
    return side->options.client ? side->options.ca.path : side->options.cert.path;
}

static void warn_if_expired(const struct side *side) {
    if (gyre_tls_expiry(side->tls) < time(NULL)) {
        complain("a certificate in '%s' has expired, so clients may refuse it", file_of(side));
    }
}

/* The password is the first line. A pipe gives it only once, so an empty read keeps the old one. */
static int read_password(struct side *side) {
    if (!side->password_file) {
        return 0;
    }
    char text[sizeof side->password] = "";
    int fd = open(side->password_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* awaits no writer */
    ssize_t got = fd < 0 || fcntl(fd, F_SETFL, 0) < 0 ? -1 : read(fd, text, sizeof text - 1);
    int error = got < 0 ? -errno : 0;
    if (error < 0) {
        (void)snprintf(side->why, sizeof side->why, "cannot read the password file '%s': %s",
                       side->password_file, strerror(-error));
    } else if (got > 0) {
        const char *line = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
        (void)snprintf(side->password, sizeof side->password, "%.*s", (int)strcspn(line, "\r\n"),
                       line);
    }
    if (fd >= 0) {
        (void)close(fd);
    }
    return error;
}

static const gyre_filter *load(struct side *side, gyre_tls_options options) {
    side->options = options;
    if (read_password(side) < 0 || gyre_tls_new(&side->tls, &options, side->why) < 0) {
        die("%s", side->why);
    }
    warn_if_expired(side);
    return gyre_tls_filter(side->tls);
}

const gyre_filter *secure_server(const char *cert, const char *key, const char *password_file) {
    if (!cert) {
        die("%s needs --cert", key ? "--key" : "--key-password-file");
    }
    server.password_file = password_file;
    const char *password = password_file ? server.password : NULL;
    return load(&server, (gyre_tls_options){.cert = {cert, .password = password},
                                            .key = {key, .password = password}});
}

const gyre_filter *secure_client(const char *ca, const char *name) {
    return load(&client, (gyre_tls_options){.client = true, .ca.path = ca, .name = name});
}

void secure_free(void) {
    gyre_tls_free(server.tls);
    gyre_tls_free(client.tls);
}

void secure_require(const char *flag) {
    (void)flag;
}

/* ---- Reloading ---- */

static void reload(gyre_loop *loop, struct side *side);

static void read_files(void *data) {
    struct side *side = data;
    side->error = read_password(side);
    if (side->error == 0) {
        side->error = gyre_tls_reload(side->tls, &side->options, side->why);
    }
}

static void report_reload(gyre_loop *loop, void *data, int cancelled) {
    struct side *side = data;
    side->reloading = false;
    if (cancelled) {
        return;
    }
    if (side->error < 0) {
        complain("cannot reload, so the old certificate stays: %s", side->why);
    } else {
        complain("reloaded '%s'", file_of(side));
        warn_if_expired(side);
    }
    if (side->asked_again) {
        reload(loop, side);
    }
}

static void reload(gyre_loop *loop, struct side *side) {
    side->asked_again = side->reloading;
    if (!side->tls || side->reloading) {
        return;
    }
    int error = gyre_job_start(NULL, loop, read_files, report_reload, side);
    side->reloading = error == 0;
    if (error < 0) {
        complain("cannot reload, so the old certificate stays: %s", strerror(-error));
    }
}

static void on_sighup(gyre_loop *loop, int number, void *data) {
    (void)number;
    (void)data;
    reload(loop, &server);
    reload(loop, &client);
}

int secure_reload_on_sighup(gyre_loop *loop) {
    return server.tls || client.tls ? gyre_signal_start(NULL, loop, SIGHUP, on_sighup, NULL) : 0;
}
