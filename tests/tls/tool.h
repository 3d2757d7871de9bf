/* The openssl program, and a folder for its files. */
#ifndef TESTS_TLS_TOOL_H
#define TESTS_TLS_TOOL_H

#include "support/suite.h"

/* Makes a new folder the current one. It is removed, with its files, when the program exits. */
void enter_scratch_folder(void);

/* `mode` is "w" or "a". */
void put_bytes(const char *path, const char *mode, const void *bytes, size_t len);
void put_text(const char *path, const char *text);

/* Runs openssl with these arguments, which have spaces between them and none within. Returns
 * whether it succeeded. Skips the test if there is no such program. */
bool run_openssl(const char *arguments);

/* Whether the latest run printed `text`. */
bool openssl_said(const char *text);

#endif
