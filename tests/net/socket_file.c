/* The file of a Unix socket: its mode, its owner, and its path when that is relative. Each test has
 * a directory of its own, with "old" and "new" in it, and begins in "old". */
#include "io/net/address.h"
#include "io/net/bind.h"
#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME "app.sock"
#define RELATIVE "unix:" NAME

static mode_t mode_when_bound;

static mode_t mode_of(const char *path) {
    struct stat file;
    return lstat(path, &file) == 0 ? file.st_mode & 0777 : 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __real_bind(int fd, const struct sockaddr *address, socklen_t length);
int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length);

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length) {
    int result = __real_bind(fd, address, length);
    if (result == 0) {
        mode_when_bound = mode_of(NAME);
    }
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct scene {
    gyre_loop *loop;
    struct text top;
};

static void begin(struct scene *scene) {
    *scene = (struct scene){new_loop(GYRE_CLOCK_VIRTUAL), fresh_path()};
    require(mkdir(path_in(&scene->top), 0700) == 0 && chdir(path_in(&scene->top)) == 0);
    require(mkdir("old", 0700) == 0 && mkdir("new", 0700) == 0 && chdir("old") == 0);
}

/* Fails if a file is left. */
static void end(struct scene *scene) {
    gyre_loop_free(scene->loop);
    require(chdir(path_in(&scene->top)) == 0 && rmdir("old") == 0 && rmdir("new") == 0);
    require(chdir("/") == 0 && rmdir(path_in(&scene->top)) == 0);
}

static int bind_with_mode(struct gyre__binding *out, const char *address, mode_t mode) {
    return gyre__bind(out, address, (struct gyre__bind_options){.type = SOCK_STREAM, .mode = mode});
}

static void a_file_gets_its_mode_under_any_umask_and_never_has_more(void **state) {
    (void)state;
    static const struct {
        mode_t mask, asked, expected;
    } cases[] = {{0, 0600, 0600}, {077, 0660, 0660}, {022, 0666, 0666}, {027, 0, 0750}};
    struct scene scene;
    begin(&scene);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        close(bound_socket(RELATIVE, SOCK_STREAM)); /* a stale file is no exception */
        struct gyre__binding binding;
        mode_t usual = umask(cases[i].mask);
        int fd = bind_with_mode(&binding, RELATIVE, cases[i].asked);
        assert_int_equal(umask(usual), cases[i].mask);
        require(fd >= 0);
        assert_int_equal(mode_of(NAME), cases[i].expected);
        assert_int_equal(mode_when_bound & ~cases[i].expected, 0);
        gyre__binding_remove_file(&binding);
        close(fd);
    }
    end(&scene);
}

static void a_mode_that_would_protect_nothing_is_refused(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    struct gyre__binding binding;
    struct text name = fresh_abstract_name();
    assert_int_equal(bind_with_mode(&binding, name.text, 0600), -EINVAL);
    assert_int_equal(bind_with_mode(&binding, "127.0.0.1:0", 0600), -EINVAL);
    assert_int_equal(bind_with_mode(&binding, RELATIVE, 660), -EINVAL); /* decimal by mistake */
    end(&scene);
}

static void a_file_that_is_handed_over_is_removed_by_its_heir_alone(void **state) {
    (void)state;
    struct text path = fresh_path();
    struct gyre__binding first;
    int fd = bind_with_mode(&first, path.text, 0);
    struct gyre__binding heir = {.address = address_of(fd)};
    gyre__binding_inherit_file(&heir);
    gyre__binding_disown_file(&first);
    gyre__binding_remove_file(&first);
    assert_true(file_exists(&path));
    gyre__binding_remove_file(&heir);
    assert_false(file_exists(&path));
    close(fd);
}

static void a_relative_path_is_not_inherited(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    struct gyre__binding first;
    int fd = bind_with_mode(&first, RELATIVE, 0);
    struct gyre__binding heir = {.address = address_of(fd)};
    gyre__binding_disown_file(&first);
    gyre__binding_inherit_file(&heir);
    gyre__binding_remove_file(&heir);
    require_ok(unlink(NAME));
    close(fd);
    end(&scene);
}

static void after_a_chdir_the_file_is_removed_and_its_namesake_is_not(void **state) {
    (void)state;
    for (int datagrams = 0; datagrams < 2; datagrams++) {
        struct scene scene;
        begin(&scene);
        require_ok(datagrams
                       ? gyre_udp_open(NULL, scene.loop, RELATIVE, NULL)
                       : gyre_listen(NULL, scene.loop, RELATIVE, &(gyre_conn_options){0}, NULL));
        require_ok(chdir("../new"));
        close(bound_socket(RELATIVE, SOCK_STREAM));
        gyre_loop_free(scene.loop);
        scene.loop = NULL;
        require_ok(unlink(NAME));
        end(&scene);
    }
}

static void after_a_chdir_a_dial_and_its_retries_reach_the_socket_that_was_meant(void **state) {
    (void)state;
    struct scene scene;
    begin(&scene);
    int meant = listening_socket(RELATIVE, 0);
    struct record client = {0};
    gyre_conn_options options = recording(&client);
    require_ok(gyre_connect(NULL, scene.loop, RELATIVE, &options));
    STEP_UNTIL(scene.loop, client.opens == 1); /* which fills the backlog */
    require_ok(gyre_connect(NULL, scene.loop, RELATIVE, &options));
    serve(scene.loop);
    require_ok(gyre_connect(NULL, scene.loop, RELATIVE, &options));

    require_ok(chdir("../new"));
    int namesake = listening_socket(RELATIVE, 8);
    for (size_t opens = 1; opens <= 3; opens++) {
        require_ok(gyre_loop_advance(scene.loop, GYRE_SEC(1)));
        assert_int_equal(client.opens, opens);
        close(accept_from(NULL, meant));
    }
    assert_false(is_readable(namesake));
    close(meant);
    close(namesake);
    require(unlink(NAME) == 0 && unlink("../old/" NAME) == 0);
    end(&scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_gets_its_mode_under_any_umask_and_never_has_more),
        cmocka_unit_test(a_mode_that_would_protect_nothing_is_refused),
        cmocka_unit_test(a_file_that_is_handed_over_is_removed_by_its_heir_alone),
        cmocka_unit_test(a_relative_path_is_not_inherited),
        cmocka_unit_test(after_a_chdir_the_file_is_removed_and_its_namesake_is_not),
        cmocka_unit_test(after_a_chdir_a_dial_and_its_retries_reach_the_socket_that_was_meant),
    };
    return RUN_SUITE(tests);
}
