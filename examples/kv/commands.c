/* Finds a request's handler, and counts its arguments. */
#include "commands.h"
#include "reply.h"

#include <ctype.h>
#include <stdio.h>

static const struct handler *find(const struct handler *list, struct word name) {
    while (list->name && !is_word(name, list->name)) {
        list++;
    }
    return list->name ? list : NULL;
}

static const struct handler *find_command(struct word name) {
    const struct handler *found = find(key_commands, name);
    if (!found) {
        found = find(session_commands, name);
    }
    return found ? found : find(info_commands, name);
}

static void reply_unknown_command(struct client *client, const struct request *request) {
    const struct word *words = request->words;
    char args[MAX_SHOWN + sizeof "'' "] = "";
    int used = 0;
    for (size_t i = 1; i < request->count && used < MAX_SHOWN; i++) {
        int len = shown(words[i]), room = MAX_SHOWN - used;
        used += snprintf(args + used, sizeof args - (size_t)used, "'%.*s' ",
                         len < room ? len : room, words[i].bytes);
    }
    reply_error(client, "unknown command '%.*s', with args beginning with: %s", shown(words[0]),
                words[0].bytes, args);
}

static void reply_unknown_subcommand(const struct call *call) {
    char capitals[16] = "";
    for (size_t i = 0; call->name[i] && i < sizeof capitals - 1; i++) {
        capitals[i] = (char)toupper((unsigned char)call->name[i]);
    }
    reply_error(call->client, "unknown subcommand '%.*s'. Try %s HELP.", shown(call->args[0]),
                call->args[0].bytes, capitals);
}

static bool takes(const struct handler *handler, size_t count) {
    return count >= handler->least_args && count <= handler->most_args;
}

static void run_subcommand(const struct handler *list, struct call call) {
    const struct handler *handler = find(list, call.args[0]);
    if (!handler) {
        reply_unknown_subcommand(&call);
        return;
    }
    call.args++;
    call.count--;
    if (takes(handler, call.count)) {
        handler->run(&call);
    } else {
        reply_error(call.client, "wrong number of arguments for '%s|%s' command", call.name,
                    handler->name);
    }
}

void run_command(struct client *client, const struct request *request) {
    const struct handler *handler = find_command(request->words[0]);
    if (!handler) {
        reply_unknown_command(client, request);
        return;
    }
    struct call call = {client, client->server->store, handler->name, request->words + 1,
                        request->count - 1};
    if (!takes(handler, call.count)) {
        reply_error(client, "wrong number of arguments for '%s' command", call.name);
    } else if (handler->subcommands) {
        run_subcommand(handler->subcommands, call);
    } else {
        handler->run(&call);
    }
}
