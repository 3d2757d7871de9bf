#include "name.h"

#include <arpa/inet.h>
#include <string.h>

static const char spaces[] = " \t\r\n";

/* Moves `*text` past leading white space, and returns the length without any at the end. */
static size_t trim(const char **text, size_t len) {
    for (; len > 0 && strchr(spaces, **text); len--) {
        ++*text;
    }
    while (len > 0 && strchr(spaces, (*text)[len - 1])) {
        len--;
    }
    return len;
}

bool gyre__tls_name_fold(char out[GYRE__TLS_NAME_SIZE], const void *name, size_t len) {
    const unsigned char *bytes = name;
    if (len > 0 && bytes[len - 1] == '.') {
        len--;
    }
    bool valid = len > 0 && len < GYRE__TLS_NAME_SIZE;
    for (size_t i = 0; valid && i < len; i++) {
        valid = bytes[i] > ' ' && bytes[i] <= '~';
        out[i] = (char)(bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] - 'A' + 'a' : bytes[i]);
    }
    out[valid ? len : 0] = '\0';
    return valid;
}

/* RFC 6066, section 3: the list's length, a type of 0, the name's length, and the one name. */
bool gyre__tls_name_in_hello(char out[GYRE__TLS_NAME_SIZE], const unsigned char *extension,
                             size_t len) {
    out[0] = '\0';
    return len > 5 && (size_t)(extension[0] << 8 | extension[1]) == len - 2 && extension[2] == 0 &&
           (size_t)(extension[3] << 8 | extension[4]) == len - 5 &&
           gyre__tls_name_fold(out, extension + 5, len - 5);
}

static size_t length_before(const char *text, size_t len, char mark) {
    const char *found = memchr(text, mark, len);
    return found ? (size_t)(found - text) : len;
}

bool gyre__tls_name_of_host(char out[GYRE__TLS_NAME_SIZE], const char *host) {
    size_t len = strpbrk(host, "*/") ? 0 : trim(&host, strlen(host));
    if (len > 0 && host[0] == '[') {
        host++;
        len = length_before(host, len - 1, ']');
    } else if (strchr(host, ':') == strrchr(host, ':')) {
        len = length_before(host, len, ':');
    }
    len = length_before(host, len, '%');
    if (!gyre__tls_name_fold(out, host, len)) {
        return false;
    }
    if (out[0] == '.' || (strchr(out, ':') && !gyre__tls_name_is_ip(out))) {
        out[0] = '\0';
    }
    return out[0] != '\0';
}

bool gyre__tls_name_is_ip(const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

size_t gyre__tls_alpn_encode(unsigned char out[GYRE__TLS_ALPN_SIZE], const char *text) {
    for (size_t size = 0;; text++) {
        const char *name = text;
        text += strcspn(text, ",");
        size_t len = trim(&name, (size_t)(text - name));
        if (len == 0 || len >= GYRE__TLS_ALPN_SIZE - size) {
            return 0;
        }
        out[size] = (unsigned char)len;
        memcpy(out + size + 1, name, len);
        size += len + 1;
        if (*text == '\0') {
            return size;
        }
    }
}
