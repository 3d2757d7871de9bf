/* An idle connection keeps none of OpenSSL's record buffers, each of which would double its size.
 */
#include "tls/ends.h"

#include <malloc.h>
#include <stdlib.h>

static size_t record_buffers;

static bool is_record_buffer(void *block) {
    return block && malloc_usable_size(block) >= SSL3_RT_MAX_PLAIN_LENGTH;
}

static void *counted_realloc(void *old, size_t size, const char *file, int line) {
    (void)file;
    (void)line;
    record_buffers -= is_record_buffer(old);
    void *block = NULL;
    if (size > 0) {
        block = realloc(old, size);
        require(block);
    } else {
        free(old);
    }
    record_buffers += is_record_buffer(block);
    return block;
}

static void *counted_malloc(size_t size, const char *file, int line) {
    return counted_realloc(NULL, size, file, line);
}

static void counted_free(void *block, const char *file, int line) {
    (void)counted_realloc(block, 0, file, line);
}

/* The first reply brings the ticket with it, and the second is an ordinary one. */
static void a_server_is_small_after_each_reply(void **state) {
    (void)state;
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        gyre_tls *server = new_server((gyre_tls_options){0});
        gyre_loop *loop = new_loop(GYRE_CLOCK_VIRTUAL);
        struct end end;
        struct remote remote;
        int fd = adopt_end(&end, loop, server, (gyre_conn_options){.on_data = end_echo});
        size_t before = record_buffers;
        remote_open(&remote, fd, false, version);
        EXCHANGE_UNTIL(loop, &remote, SSL_is_init_finished(remote.ssl));
        for (size_t replies = 1; replies <= 2; replies++) {
            remote_write(&remote, "x", 1);
            EXCHANGE_UNTIL(loop, &remote, remote.received == replies);
            require(SSL_free_buffers(remote.ssl));
            assert_int_equal(record_buffers, before);
        }
        remote_close(&remote);
        gyre_loop_free(loop);
        gyre_tls_free(server);
    }
}

int main(void) {
    require(CRYPTO_set_mem_functions(counted_malloc, counted_realloc, counted_free));
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_server_is_small_after_each_reply)};
    return RUN_SUITE(tests);
}
