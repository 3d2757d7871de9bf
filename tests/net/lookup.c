/* Names. The resolver is replaced, so that each test decides what a name means. */
#include "io/net/bind.h"
#include "io/net/dial.h"
#include "net/fixture.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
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
    atomic_size_t lookups, answers_freed;
    pthread_t thread; /* of the first lookup */
} resolver;

static int unsupported_family; /* as on a kernel built without it */
static int clashes; /* how often a port that was picked for one address is taken on the next */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(freeaddrinfo) __real_freeaddrinfo, __wrap_freeaddrinfo;
__typeof__(socket) __real_socket, __wrap_socket;
int __real_bind(int fd, const struct sockaddr *address, socklen_t length);
int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length);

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
        resolver.answers_freed++;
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

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length) {
    gyre_address asked = gyre__address_from(address, length);
    if (clashes > 0 && gyre_address_port(&asked) != 0) {
        clashes--;
        errno = EADDRINUSE;
        return -1;
    }
    return __real_bind(fd, address, length);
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
    clashes = 0;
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
    STEP_UNTIL(scene.loop, resolver.answers_freed == 1);
    serve(scene.loop);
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

static int bind_all(struct gyre__bound_socket **out, const char *address) {
    return gyre__bind_all(out, address, (struct gyre__bind_options){.type = SOCK_STREAM});
}

static void every_address_of_a_name_is_bound_once_and_on_one_port(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, (struct port){-1, parsed("127.0.0.1:0")});
    answer_with(&scene, (struct port){-1, parsed("127.0.0.2:0")});
    answer_with(&scene, (struct port){-1, parsed("127.0.0.1:0")});
    answer_with(&scene, (struct port){-1, parsed("[::1]:0")});
    unsupported_family = AF_INET6;
    clashes = 3;
    struct gyre__bound_socket *sockets;
    require(bind_all(&sockets, "service.test:0") == 2);
    assert_int_equal(clashes, 0);
    const char *const hosts[] = {"127.0.0.1", "127.0.0.2"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        gyre_address bound = address_of(sockets[i].fd);
        struct text texts[] = {text_of(&bound), with_port(hosts[i], &sockets[0].binding.address)};
        assert_string_equal(texts[0].text, texts[1].text);
        close(sockets[i].fd);
    }
    free(sockets);
    end(&scene);
}

static void a_name_is_bound_on_all_its_addresses_or_on_none(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    struct port taken = listening_port("127.0.0.2:0");
    struct text beside = with_port("127.0.0.3", &taken.address);
    answer_with(&scene, (struct port){-1, parsed(beside.text)});
    answer_with(&scene, taken);
    struct gyre__bound_socket *sockets;
    assert_int_equal(bind_all(&sockets, NAME), -EADDRINUSE);
    unsupported_family = AF_INET;
    assert_int_equal(bind_all(&sockets, NAME), -EAFNOSUPPORT);
    unsupported_family = AF_UNSPEC;
    require(bind_all(&sockets, beside.text) == 1);
    close(sockets->fd);
    free(sockets);
    end(&scene);
}

/* ---- Binding before dialling ---- */

static void keep_result(void *owner, struct gyre__dial_result result) {
    *(struct gyre__dial_result *)owner = result;
}

/* Returns the connected socket, or the error. */
static int dial_from(struct scene *scene, gyre_address local) {
    struct gyre__endpoint endpoint;
    struct gyre__dial *dial;
    struct gyre__dial_result result = {.fd = -1};
    require_ok(gyre__endpoint_parse(&endpoint, NAME));
    require_ok(gyre__dial_start(&dial, scene->loop, &endpoint, keep_result, &result));
    gyre_address path = parsed("unix:/a/path");
    assert_int_equal(gyre__dial_bind(dial, &path), -EINVAL);
    require_ok(gyre__dial_bind(dial, &local));
    STEP_UNTIL(scene->loop, result.fd >= 0 || result.error < 0);
    return result.fd >= 0 ? result.fd : result.error;
}

static void a_bound_dial_passes_over_other_families_and_says_if_none_is_left(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    answer_with(&scene, (struct port){-1, parsed("[::1]:1")});
    assert_int_equal(dial_from(&scene, parsed("127.0.0.2:0")), -EAFNOSUPPORT);
    answer_with(&scene, listening_port("127.0.0.1:0"));
    assert_int_equal(dial_from(&scene, scene.ports[1].address), -EADDRINUSE);

    int fd = dial_from(&scene, parsed("127.0.0.2:0"));
    gyre_address source = address_of(fd);
    struct text texts[] = {text_of(&source), with_port("127.0.0.2", &source)};
    assert_string_equal(texts[0].text, texts[1].text);
    assert_int_equal(socket_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT), 1);
    close(fd);
    end(&scene);
}

/* Binding forces what the kernel otherwise does by chance. */
static void a_socket_that_connects_to_itself_is_refused(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    struct port port = refusing_port("127.0.0.1:0");
    require_ok(setsockopt(port.fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    answer_with(&scene, port);
    assert_int_equal(dial_from(&scene, port.address), -ECONNREFUSED);

    struct text beside = with_port("127.0.0.2", &port.address); /* the same port is not enough */
    require_ok(listen(port.fd, 1));
    int fd = dial_from(&scene, parsed(beside.text));
    require(fd >= 0);
    close(fd);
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
        cmocka_unit_test(without_ipv6_a_name_and_every_interface_bind_ipv4),
        cmocka_unit_test(a_name_whose_first_address_is_taken_starts_no_second_server),
        cmocka_unit_test(every_address_of_a_name_is_bound_once_and_on_one_port),
        cmocka_unit_test(a_name_is_bound_on_all_its_addresses_or_on_none),
        cmocka_unit_test(a_bound_dial_passes_over_other_families_and_says_if_none_is_left),
        cmocka_unit_test(a_socket_that_connects_to_itself_is_refused),
    };
    return RUN_SUITE(tests);
}
