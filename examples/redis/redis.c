/* gyre-redis: sends a command to a Redis server, with hiredis on a gyre loop. */
#include "flags.h"
#include "hiredis_adapter.h"
#include "serve.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_IN_FLIGHT = 128 /* hiredis itself would queue commands without limit */
};

struct client {
    const char *host;
    size_t port;
    gyre_ns timeout;
    int word_count;
    const char **words;
    size_t repeat, sent, answered;
    bool failed;
};

/* Escapes what would break the line or reach the terminal as a control code. */
static void print_text(const char *text, size_t len) {
    for (size_t i = 0; i < len; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || byte == 0x7f || byte == '\\') {
            printf("\\x%02x", byte);
        } else {
            putchar(byte);
        }
    }
    putchar('\n');
}

static void print_reply(struct client *client, const redisReply *reply) {
    if (reply->type == REDIS_REPLY_ERROR) {
        complain("%s", reply->str);
        client->failed = true;
    } else if (reply->type == REDIS_REPLY_NIL) {
        puts("(nil)");
    } else if (reply->str) {
        print_text(reply->str, reply->len);
    } else if (reply->elements > 0) {
        for (size_t i = 0; i < reply->elements; i++) {
            print_reply(client, reply->element[i]);
        }
    } else if (reply->type == REDIS_REPLY_INTEGER) {
        printf("%lld\n", reply->integer);
    }
}

static void on_reply(redisAsyncContext *context, void *reply, void *data);

static void send_more(redisAsyncContext *context, struct client *client) {
    while (client->sent < client->repeat && client->sent < client->answered + MAX_IN_FLIGHT) {
        if (redisAsyncCommandArgv(context, on_reply, client, client->word_count, client->words,
                                  NULL) != REDIS_OK) {
            die("hiredis refused the command '%s'", client->words[0]);
        }
        client->sent++;
    }
}

/* When the context ends, every command that is still waiting gets a NULL reply. */
static void on_reply(redisAsyncContext *context, void *reply, void *data) {
    struct client *client = data;
    if (client->answered == client->repeat) {
        return;
    }
    if (!reply) {
        complain("%s port %zu: %s", client->host, client->port, context->c.errstr);
        client->failed = true;
        client->answered = client->repeat;
        return;
    }
    print_reply(client, reply);
    if (ferror(stdout) || ++client->answered == client->repeat) {
        client->answered = client->repeat;
        redisAsyncFree(context);
    } else {
        send_more(context, client);
    }
}

static const char summary[] =
    "Sends a command to a Redis server and prints the reply, one value on each line.\n"
    "Put -- before a command with a word that starts with a dash.\n"
    "Durations read like 250ms, 1.5s, 2m or never.";

static void configure(struct client *client, int argc, char **argv) {
    const struct flag flags[] = {
        {"host", "HOST", "the server's address or name", "127.0.0.1", .text = &client->host},
        {"port", "PORT", "the server's port", "6379", .count = &client->port},
        {"repeat", "N", "send the command N times, pipelined", "1", .count = &client->repeat},
        {"timeout", "DURATION", "give up on a server that is silent this long", "5s",
         .timeout = &client->timeout},
        {0},
    };
    int first =
        parse_command_line(argc, argv, &(struct command){summary, "COMMAND [ARGUMENT]...", flags});
    client->words = (const char **)argv + first;
    client->word_count = argc - first;
    if (client->port == 0 || client->port > UINT16_MAX) {
        die("--port must be from 1 to 65535");
    }
    if (client->repeat == 0) {
        die("--repeat must be at least 1");
    }
    if (client->word_count == 0) {
        die("no command given; see --help");
    }
}

int main(int argc, char **argv) {
    struct client client = {0};
    configure(&client, argc, argv);
    signal(SIGPIPE, SIG_IGN);

    gyre_loop *loop = NULL;
    check_loop(gyre_loop_new(&loop, NULL));
    redisAsyncContext *context = redisAsyncConnect(client.host, (int)client.port);
    if (!context || context->err) {
        die("%s port %zu: %s", client.host, client.port,
            context ? context->errstr : "out of memory");
    }
    int error = hiredis_attach(context, loop, client.timeout);
    if (error == 0) {
        send_more(context, &client);
        error = gyre_loop_run(loop); /* until the context has ended */
    }
    if (error < 0) {
        die("cannot run hiredis: %s", gyre_strerror(error));
    }
    gyre_loop_free(loop);
    flush_output();
    return client.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
