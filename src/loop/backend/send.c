#include "loop/backend/backend.h"

#include <errno.h>
#include <sys/socket.h>

void gyre__send_directly(struct gyre__handle *handle, const struct iovec *pieces, size_t count) {
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    ssize_t sent = count == 1 ? send(handle->fd, pieces->iov_base, pieces->iov_len, flags)
                              : sendmsg(handle->fd, &message, flags);
    handle->type->sent(handle, sent < 0 ? -errno : sent);
}
