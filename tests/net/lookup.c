/* Names. The resolver is replaced, so that each test decides what a name means. */
#include "net/fixture.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME "service.test:80"
#define ATTEMPT_DELAY GYRE_MS(250)

enum {
    MAX_ANSWERS = 4
};

static struct {
    int status;
    size_t count;
    gyre_address addresses[MAX_ANSWERS];
    bool slow; /* then each lookup waits for the gate */
    sem_t gate;
    atomic_size_t lookups;
    pthread_t thread; /* of the first lookup */
} resolver;

static int unsupported_family; /* as on a kernel built without it */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(freeaddrinfo) __real_freeaddrinfo, __wrap_freeaddrinfo;
__typeof__(socket) __real_socket, __wrap_socket;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **out) {
    if (hints->ai_flags & AI_NUMERICHOST) {
        return __real_getaddrinfo(host, service, hints, out);
    }
    if (resolver.lookups++ == 0) {
        resolver.thread = pthread_self();
    }
    if (resolver.slow) {
        sem_wait(&resolver.gate);
    }
    if (resolver.status != 0) {
        errno = ENFILE;
        return resolver.status;
    }
    struct addrinfo *list = calloc(MAX_ANSWERS, sizeof *list);
    require(list);
    for (size_t i = 0; i < resolver.count; i++) {
        gyre_address *address = &resolver.addresses[i];
        list[i] = (struct addrinfo){.ai_family = address->storage.ss_family,
                                    .ai_addr = (struct sockaddr *)&address->storage,
                                    .ai_addrlen = address->length,
                                    .ai_next = i + 1 < resolver.count ? &list[i + 1] : NULL};
    }
    *out = list;
    return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *list) {
    if (list->ai_addr == (struct sockaddr *)&resolver.addresses[0].storage) {
        free(list);
    } else {
        __real_freeaddrinfo(list);
    }
}

int __wrap_socket(int family, int type, int protocol) {
    if (family == unsupported_family) {
        errno = EAFNOSUPPORT;
        return -1;
    }
    return __real_socket(family, type, protocol);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct scene {
    gyre_loop *loop;
    struct port ports[MAX_ANSWERS];
    struct record client;
};

static void begin(struct scene *scene) {
    *scene = (struct scene){.loop = new_loop(GYRE_CLOCK_VIRTUAL)};
    memset(&resolver, 0, sizeof resolver);
    require_ok(sem_init(&resolver.gate, 0, 0));
    unsupported_family = AF_UNSPEC;
}

static void answer_with(struct scene *scene, struct port port) {
    scene->ports[resolver.count] = port;
    resolver.addresses[resolver.count++] = port.address;
}

static gyre_conn *dial(struct scene *scene) {
    gyre_conn_options options = recording(&scene->client);
    gyre_conn *conn;
    require_ok(gyre_connect(&conn, scene->loop, NAME, &options));
    return conn;
}

/* The virtual clock does not wait for lookups. */
static void dial_until_first_attempt(struct scene *scene) {
    size_t fds = count_open_fds();
    dial(scene);
    STEP_UNTIL(scene->loop, count_open_fds() > fds);
}

static void expect_connection_to(struct scene *scene, size_t answer) {
    STEP_UNTIL(scene->loop, scene->client.opens + scene->client.closes > 0);
    require(scene->client.closes == 0);
    gyre_address peer;
    require_ok(gyre_conn_peer_address(&peer, scene->client.latest));
    struct text texts[] = {text_of(&peer), text_of(&resolver.addresses[answer])};
    assert_string_equal(texts[0].text, texts[1].text);
}

static void expect_failure(struct scene *scene, gyre_close_reason reason, int error) {
    STEP_UNTIL(scene->loop, scene->client.closes == 1);
    assert_int_equal(scene->client.opens, 0);
    assert_int_equal(scene->client.reason, reason);
    assert_int_equal(scene->client.error, error);
}

static void end(struct scene *scene) {
    gyre_loop_free(scene->loop);
    for (size_t i = 0; i < resolver.count; i++) {
        close(scene->ports[i].fd);
    }
    sem_destroy(&resolver.gate);
}

/* ---- Several addresses ---- */

static void after_a_refusal_the_next_address_is_tried_at_once(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, refusing_port("127.0.0.1:0"));
    answer_with(&scene, listening_port("127.0.0.1:0"));
    answer_with(&scene, listening_port("127.0.0.1:0"));
    dial(&scene);
    expect_connection_to(&scene, 1);
    assert_false(pthread_equal(resolver.thread, pthread_self()));
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
    assert_false(is_readable(scene.ports[2].fd));
    end(&scene);
}

static void after_silence_the_next_address_is_tried_250_ms_later(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, silent_port("127.0.0.1:0"));
    answer_with(&scene, listening_port("127.0.0.1:0"));
    size_t fds = count_open_fds();
    dial_until_first_attempt(&scene);
    require_ok(gyre_loop_advance(scene.loop, ATTEMPT_DELAY - GYRE_MS(1)));
    assert_false(is_readable(scene.ports[1].fd));
    require_ok(gyre_loop_advance(scene.loop, GYRE_MS(1)));
    expect_connection_to(&scene, 1);
    assert_int_equal(count_open_fds(), fds + 1); /* the loser is closed */
    end(&scene);
}

static void families_take_turns(void **state) {
    (void)state;
    need_ipv6();
    struct scene scene;
    begin(&scene);
    answer_with(&scene, refusing_port("[::1]:0"));
    answer_with(&scene, listening_port("[::1]:0"));
    answer_with(&scene, listening_port("127.0.0.1:0"));
    dial(&scene);
    expect_connection_to(&scene, 2);
    end(&scene);
}

static void the_larger_family_is_tried_to_its_end(void **state) {
    (void)state;
    need_ipv6();
    struct scene scene;
    begin(&scene);
    answer_with(&scene, refusing_port("[::1]:0"));
    answer_with(&scene, refusing_port("127.0.0.1:0"));
    answer_with(&scene, refusing_port("127.0.0.1:0"));
    answer_with(&scene, listening_port("127.0.0.1:0"));
    dial(&scene);
    expect_connection_to(&scene, 3);
    end(&scene);
}

static void one_timeout_covers_every_attempt(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, silent_port("127.0.0.1:0"));
    answer_with(&scene, refusing_port("127.0.0.1:0"));
    answer_with(&scene, silent_port("127.0.0.1:0"));
    dial_until_first_attempt(&scene);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(30) - GYRE_MS(1)));
    assert_int_equal(scene.client.closes, 0);
    require_ok(gyre_loop_advance(scene.loop, GYRE_MS(1)));
    expect_failure(&scene, GYRE_CLOSE_CONNECT_TIMEOUT, -ETIMEDOUT);
    end(&scene);
}

static void a_family_that_the_host_lacks_does_not_hide_a_refusal(void **state) {
    (void)state;
    need_ipv6();
    struct scene scene;
    begin(&scene);
    answer_with(&scene, refusing_port("127.0.0.1:0"));
    answer_with(&scene, refusing_port("[::1]:0"));
    unsupported_family = AF_INET6;
    dial(&scene);
    expect_failure(&scene, GYRE_CLOSE_ERROR, -ECONNREFUSED);
    end(&scene);
}

/* ---- The lookup ---- */

static void a_failed_lookup_has_its_own_reason(void **state) {
    (void)state;
    static const struct {
        int status, error;
    } cases[] = {
        {EAI_NONAME, -ENXIO}, {EAI_AGAIN, -EAGAIN}, {EAI_MEMORY, -ENOMEM}, {EAI_SYSTEM, -ENFILE}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scene scene;
        begin(&scene);
        resolver.status = cases[i].status;
        dial(&scene);
        expect_failure(&scene, GYRE_CLOSE_LOOKUP_FAILED, cases[i].error);
        assert_int_equal(gyre_listen(NULL, scene.loop, NAME, &(gyre_conn_options){0}, NULL),
                         cases[i].error);
        end(&scene);
    }
}

static void an_answer_after_the_timeout_is_dropped(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, listening_port("127.0.0.1:0"));
    resolver.slow = true;
    dial(&scene);
    STEP_UNTIL(scene.loop, resolver.lookups == 1);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(30)));
    expect_failure(&scene, GYRE_CLOSE_CONNECT_TIMEOUT, -ETIMEDOUT);
    sem_post(&resolver.gate);
    require_ok(gyre_loop_run(scene.loop));
    assert_false(is_readable(scene.ports[0].fd));
    end(&scene);
}

static void await_gate(void *data) {
    (void)data;
    sem_wait(&resolver.gate);
}

static void open_gate(gyre_loop *loop, void *count) {
    (void)loop;
    for (size_t i = 0; i < *(size_t *)count; i++) {
        sem_post(&resolver.gate);
    }
}

static void slow_jobs_do_not_starve_lookups(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, listening_port("127.0.0.1:0"));
    size_t jobs = 32;
    for (size_t i = 0; i < jobs; i++) {
        require_ok(gyre_job_start(NULL, scene.loop, await_gate, NULL, NULL));
    }
    dial(&scene);
    expect_connection_to(&scene, 0);
    open_gate(scene.loop, &jobs);
    end(&scene);
}

static void freeing_the_loop_awaits_running_lookups_and_drops_queued_ones(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, listening_port("127.0.0.1:0"));
    resolver.slow = true;
    size_t dials = 32;
    for (size_t i = 0; i < dials; i++) {
        dial(&scene);
    }
    STEP_UNTIL(scene.loop, resolver.lookups > 0);
    require_ok(gyre_loop_post(scene.loop, open_gate, &dials)); /* runs inside the free */
    end(&scene);
    assert_in_range(resolver.lookups, 1, dials - 1);
    assert_int_equal(scene.client.closes, dials);
    assert_int_equal(scene.client.reason, GYRE_CLOSE_LOOP_FREED);
}

/* ---- Binding ---- */

static void without_ipv6_a_name_and_every_interface_bind_ipv4(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, (struct port){-1, parsed("[::1]:0")});
    answer_with(&scene, (struct port){-1, parsed("127.0.0.1:0")});
    unsupported_family = AF_INET6;
    const char *const addresses[] = {NAME, ":0"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        gyre_listener *listener =
            listen_on(scene.loop, addresses[i], &scene.client, (gyre_listen_options){0});
        assert_int_equal(gyre_listener_address(listener)->storage.ss_family, AF_INET);
    }
    end(&scene);
}

static void a_name_whose_first_address_is_taken_starts_no_second_server(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, listening_port("127.0.0.1:0"));
    answer_with(&scene, (struct port){-1, parsed("127.0.0.1:0")});
    assert_int_equal(gyre_listen(NULL, scene.loop, NAME, &(gyre_conn_options){0}, NULL),
                     -EADDRINUSE);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_refusal_the_next_address_is_tried_at_once),
        cmocka_unit_test(after_silence_the_next_address_is_tried_250_ms_later),
        cmocka_unit_test(families_take_turns),
        cmocka_unit_test(the_larger_family_is_tried_to_its_end),
        cmocka_unit_test(one_timeout_covers_every_attempt),
        cmocka_unit_test(a_family_that_the_host_lacks_does_not_hide_a_refusal),
        cmocka_unit_test(a_failed_lookup_has_its_own_reason),
        cmocka_unit_test(an_answer_after_the_timeout_is_dropped),
        cmocka_unit_test(slow_jobs_do_not_starve_lookups),
        cmocka_unit_test(freeing_the_loop_awaits_running_lookups_and_drops_queued_ones),
        cmocka_unit_test(without_ipv6_a_name_and_every_interface_bind_ipv4),
        cmocka_unit_test(a_name_whose_first_address_is_taken_starts_no_second_server),
    };
    return RUN_SUITE(tests);
}
