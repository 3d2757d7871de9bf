/* Lookups that hang, in crowds. A name that begins with "hang" waits for the gate and then fails;
 * any other is 127.0.0.1. */
#include "io/net/resolver.h"
#include "io/net/dial.h"
#include "net/fixture.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static sem_t gate;
static atomic_size_t lookups;
static atomic_size_t hanging;
static atomic_bool denying; /* that any name exists, as a libc does that cannot open its files */
static bool refuse_threads;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **out) {
    lookups++;
    if (denying) {
        return EAI_NONAME;
    }
    if (strncasecmp(host, "hang", 4) != 0) {
        return __real_getaddrinfo("127.0.0.1", service, hints, out);
    }
    hanging++;
    while (sem_wait(&gate) < 0) {
    }
    hanging--;
    return EAI_AGAIN;
}

int __wrap_pthread_create(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    return refuse_threads ? EAGAIN : __real_pthread_create(out, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct scene {
    gyre_loop *loop;
    struct port port;
    struct record slow, quick;
};

static void begin(struct scene *scene) {
    *scene = (struct scene){new_loop(GYRE_CLOCK_VIRTUAL), .port = listening_port("127.0.0.1:0")};
    lookups = 0;
    denying = refuse_threads = false;
}

static void release(size_t count) {
    size_t left = hanging - count;
    for (size_t i = 0; i < count; i++) {
        require_ok(sem_post(&gate));
    }
    for (gyre_ns limit = real_now() + GYRE_SEC(30); hanging > left; real_sleep(GYRE_MS(1))) {
        require(real_now() < limit);
    }
}

static void end(struct scene *scene) {
    gyre_loop_free(scene->loop);
    release(hanging);
    close(scene->port.fd);
}

static gyre_conn *dial(struct scene *scene, const char *host, struct record *record) {
    gyre_conn_options options = recording(record);
    struct text address = with_port(host, &scene->port.address);
    gyre_conn *conn;
    require_ok(gyre_connect(&conn, scene->loop, address.text, &options));
    return conn;
}

/* Dials that many different names, and waits until they hang. Returns the last connection. */
static gyre_conn *hang(struct scene *scene, size_t count) {
    size_t before = hanging;
    gyre_conn *conn = NULL;
    for (size_t i = 0; i < count; i++) {
        char host[32];
        (void)snprintf(host, sizeof host, "hang%zu.test", before + i);
        conn = dial(scene, host, &scene->slow);
    }
    STEP_UNTIL(scene->loop, hanging == before + count);
    return conn;
}

static void time_out(struct scene *scene) {
    require_ok(gyre_loop_advance(scene->loop, GYRE_SEC(31)));
    assert_int_equal(scene->slow.reason, GYRE_CLOSE_CONNECT_TIMEOUT);
}

static void expect_quick_name_to_connect(struct scene *scene) {
    size_t opens = scene->quick.opens;
    dial(scene, "quick.test", &scene->quick);
    STEP_UNTIL(scene->loop, scene->quick.opens > opens);
}

static void a_quick_name_connects_while_others_hang(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    hang(&scene, GYRE__MAX_WANTED_LOOKUPS - 1);
    expect_quick_name_to_connect(&scene);
    assert_int_equal(scene.slow.closes, 0);
    end(&scene);
}

static void past_the_limit_a_name_waits_until_one_is_given_up(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    gyre_conn *last = hang(&scene, GYRE__MAX_WANTED_LOOKUPS);
    gyre_conn *impatient = dial(&scene, "never.test", &scene.slow);
    dial(&scene, "quick.test", &scene.quick);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
    assert_int_equal(lookups, GYRE__MAX_WANTED_LOOKUPS);
    gyre_conn_abort(impatient);
    gyre_conn_abort(last);
    STEP_UNTIL(scene.loop, scene.quick.opens == 1);
    assert_int_equal(lookups, GYRE__MAX_WANTED_LOOKUPS + 1);
    end(&scene);
}

static void lookups_that_were_given_up_delay_nobody_until_threads_run_out(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    while (hanging < GYRE__MAX_LOOKUP_THREADS) {
        expect_quick_name_to_connect(&scene);
        hang(&scene, 32);
        time_out(&scene);
    }
    size_t before = lookups;
    struct record late = {0};
    dial(&scene, "quick.test", &late);
    require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
    assert_int_equal(lookups, before);
    release(1);
    STEP_UNTIL(scene.loop, late.opens == 1);
    end(&scene);
}

static void a_crowd_that_dials_one_name_shares_one_lookup(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    const size_t crowd = 2000;
    gyre_conn *first = dial(&scene, "hang.test", &scene.slow);
    for (size_t i = 1; i < crowd; i++) {
        dial(&scene, i % 2 ? "HANG.test" : "hang.test", &scene.slow);
        if (i == crowd / 2) {
            STEP_UNTIL(scene.loop, hanging > 0);
        }
    }
    gyre_conn_abort(first);
    expect_quick_name_to_connect(&scene);
    assert_int_equal(lookups, 2);
    release(1);
    STEP_UNTIL(scene.loop, scene.slow.closes == crowd);
    assert_int_equal(scene.slow.reason, GYRE_CLOSE_LOOKUP_FAILED);
    assert_int_equal(scene.slow.error, -EAGAIN);
    end(&scene);
}

static void neither_another_port_nor_a_retry_shares_a_lookup(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    gyre_conn_options options = recording(&scene.slow);
    for (size_t round = 1; round <= 2; round++) {
        require_ok(gyre_connect(NULL, scene.loop, "hang.test:1", &options));
        require_ok(gyre_connect(NULL, scene.loop, "hang.test:2", &options));
        STEP_UNTIL(scene.loop, hanging == 2 * round);
        time_out(&scene);
    }
    end(&scene);
}

static void a_lookup_that_was_given_up_holds_up_neither_the_run_nor_the_free(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    gyre_conn_abort(hang(&scene, 1));
    require_ok(gyre_loop_run(scene.loop));
    hang(&scene, 3);
    dial(&scene, "never.test", &scene.slow);
    gyre_loop_free(scene.loop);
    assert_true(hanging == 4 && lookups == 4 && scene.slow.closes == 5);
    assert_int_equal(scene.slow.reason, GYRE_CLOSE_LOOP_FREED);
    scene.loop = NULL;
    end(&scene);
}

static void never_dialled(void *owner, struct gyre__dial_result result) {
    (void)owner, (void)result;
    fail();
}

static void a_dial_does_not_keep_the_loop_alive_by_itself(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    struct text full = fresh_abstract_name();
    int listening = listening_socket(full.text, 0);
    gyre_address address = address_of(listening);
    require_ok(try_connect(&address));
    const char *const targets[] = {"hang.test:1", full.text};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct gyre__endpoint endpoint;
        struct gyre__dial *unowned;
        require_ok(gyre__endpoint_parse(&endpoint, targets[i]));
        require_ok(gyre__dial_start(&unowned, scene.loop, &endpoint, never_dialled, NULL));
    }
    STEP_UNTIL(scene.loop, hanging == 1);
    assert_false(gyre_loop_alive(scene.loop));
    end(&scene);
    close(listening);
}

static void without_a_thread_a_name_waits_for_one_or_is_told_to_try_again(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    refuse_threads = true;
    dial(&scene, "quick.test", &scene.quick);
    STEP_UNTIL(scene.loop, scene.quick.closes == 1);
    assert_int_equal(scene.quick.error, -EAGAIN);

    refuse_threads = false;
    hang(&scene, 1);
    refuse_threads = true;
    dial(&scene, "quick.test", &scene.quick);
    serve(scene.loop);
    refuse_threads = false;
    release(1);
    STEP_UNTIL(scene.loop, scene.quick.opens == 1);
    end(&scene);
}

static void a_shortage_of_descriptors_is_not_called_a_missing_name(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    serve(scene.loop);
    denying = true;
    struct rlimit usual;
    require_ok(getrlimit(RLIMIT_NOFILE, &usual));
    require_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}));
    dial(&scene, "quick.test", &scene.quick);
    STEP_UNTIL(scene.loop, scene.quick.closes == 1);
    int listened = gyre_listen(NULL, scene.loop, "quick.test:0", &(gyre_conn_options){0}, NULL);
    int opened = gyre_udp_open(NULL, scene.loop, "quick.test:0", NULL);
    int scoped = gyre_address_parse(&(gyre_address){0}, "[fe80::1%lo]:80");
    int malformed = gyre_address_parse(&(gyre_address){0}, "[nonsense]:80");
    require_ok(setrlimit(RLIMIT_NOFILE, &usual));
    assert_int_equal(scene.quick.error, -EMFILE);
    assert_int_equal(listened, -EMFILE);
    assert_int_equal(opened, -EMFILE);
    assert_int_equal(scoped, -EMFILE);
    assert_int_equal(malformed, -EINVAL);
    assert_int_equal(gyre_udp_open(NULL, scene.loop, "quick.test:0", NULL), -ENXIO);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quick_name_connects_while_others_hang),
        cmocka_unit_test(past_the_limit_a_name_waits_until_one_is_given_up),
        cmocka_unit_test(lookups_that_were_given_up_delay_nobody_until_threads_run_out),
        cmocka_unit_test(a_crowd_that_dials_one_name_shares_one_lookup),
        cmocka_unit_test(neither_another_port_nor_a_retry_shares_a_lookup),
        cmocka_unit_test(a_lookup_that_was_given_up_holds_up_neither_the_run_nor_the_free),
        cmocka_unit_test(a_dial_does_not_keep_the_loop_alive_by_itself),
        cmocka_unit_test(without_a_thread_a_name_waits_for_one_or_is_told_to_try_again),
        cmocka_unit_test(a_shortage_of_descriptors_is_not_called_a_missing_name),
    };
    return sem_init(&gate, 0, 0) < 0 ? 1 : RUN_SUITE(tests);
}
