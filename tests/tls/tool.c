#include "tls/tool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "/tmp/gyre-tls-XXXXXX";

static void remove_folder(void) {
    DIR *entries = opendir(folder);
    if (entries) {
        for (const struct dirent *entry; (entry = readdir(entries));) {
            (void)unlinkat(dirfd(entries), entry->d_name, 0);
        }
        (void)closedir(entries);
    }
    (void)rmdir(folder);
}

void enter_scratch_folder(void) {
    require(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0);
}

void put_bytes(const char *path, const char *mode, const void *bytes, size_t len) {
    FILE *file = fopen(path, mode);
    require(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
}

void put_text(const char *path, const char *text) {
    put_bytes(path, "w", text, strlen(text));
}

bool run_openssl(const char *arguments) {
    char line[512], *words[32], *rest;
    require(snprintf(line, sizeof line, "openssl %s", arguments) < (int)sizeof line);
    size_t count = 0;
    while ((words[count] = strtok_r(count == 0 ? line : NULL, " ", &rest))) {
        require(++count < COUNT_OF(words));
    }
    posix_spawn_file_actions_t actions;
    require_ok(posix_spawn_file_actions_init(&actions));
    require_ok(posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "said",
                                                O_WRONLY | O_CREAT | O_TRUNC, 0600));
    require_ok(posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO));
    pid_t child;
    /* Our OPENSSL_MODULES may be for another processor. */
    char *no_environment[] = {NULL};
    int status, error = posix_spawnp(&child, "openssl", &actions, NULL, words, no_environment);
    require_ok(posix_spawn_file_actions_destroy(&actions));
    if (error == ENOENT) {
        skip();
    }
    require(error == 0 && waitpid(child, &status, 0) == child);
    return status == 0;
}

bool openssl_said(const char *text) {
    char said[4096] = "";
    int fd = open("said", O_RDONLY | O_CLOEXEC);
    require(fd >= 0 && read(fd, said, sizeof said - 1) >= 0 && close(fd) == 0);
    return strstr(said, text) != NULL;
}
