#include "base/invalid.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char latest[512]; /* as long as a reason of libgyre-tls */

void gyre__explain(const char *sentence) {
    if (sentence) {
        (void)snprintf(latest, sizeof latest, "%s", sentence);
    } else {
        latest[0] = '\0';
    }
}

const char *gyre_strerror(int error) {
    if (error == -EINVAL && latest[0] != '\0') {
        return latest;
    }
    return strerror(error < 0 && error != INT32_MIN ? -error : error);
}
