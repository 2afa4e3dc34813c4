/* An example plug-in: a transport over one Unix stream socket between two processes on a host.
 * It only moves bytes. The engine builds reads, writes, sums and messages on top of them. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include <skiff_transport.h>

/* `listener` is open only on the listening side, and only until its peer has connected. */
struct link {
    int listener, stream;
    unsigned char token[SKIFF_TOKEN_LENGTH];
};

static const skiff_host *host;

static int unix_probe(const skiff_settings *settings, char *detail, size_t capacity,
                      const char *name)
{
    (void)settings;
    (void)name;
    snprintf(detail, capacity, "Unix stream sockets, between processes of this host");
    return 0;
}

static void unix_close(void *handle)
{
    struct link *link = handle;
    host->drop(link->listener);
    host->drop(link->stream);
    free(link);
}

/* Once `out` is set, the engine closes the link after any failure. */
static struct link *new_link(const skiff_link_setup *setup, void **out)
{
    struct link *link = *out = malloc(sizeof *link);
    if (link) {
        link->listener = link->stream = -1;
        memcpy(link->token, setup->token, sizeof link->token);
    }
    return link;
}

static int new_socket(void)
{
    return host->keep(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static int fail_step(const char *step)
{
    return host->fail(ENODEV, "cannot %s: %s", step, strerror(errno));
}

/* Offers the address of a new socket. Binding to no name makes Linux pick an abstract one. */
static int unix_offer(const skiff_link_setup *setup, void *offer, void **out)
{
    struct sockaddr none = {.sa_family = AF_UNIX};
    socklen_t length = sizeof(struct sockaddr_un);
    struct link *link = new_link(setup, out);
    if (!link || (link->listener = new_socket()) < 0 ||
        bind(link->listener, &none, sizeof(sa_family_t)) || listen(link->listener, 8) ||
        getsockname(link->listener, (struct sockaddr *)offer, &length))
        return fail_step("open a Unix socket");
    return length;
}

/* Any process can connect, so send the token to prove that we are the peer from the handshake. */
static int unix_connect(const skiff_link_setup *setup, const void *offer, size_t length,
                        void *answer, void **out)
{
    (void)answer;
    struct link *link = new_link(setup, out);
    if (!link || (link->stream = new_socket()) < 0 ||
        connect(link->stream, (const struct sockaddr *)offer, length) ||
        send(link->stream, link->token, sizeof link->token, MSG_NOSIGNAL) < 0)
        return fail_step("reach the listener's Unix socket");
    return 0;
}

/* Called once the peer has connected and sent its token, so there is nothing to wait for. */
static int unix_join(void *handle, const void *answer, size_t length)
{
    (void)answer, (void)length;
    struct link *link = handle;
    unsigned char token[SKIFF_TOKEN_LENGTH];
    do {
        host->drop(link->stream);
        link->stream =
            host->keep(accept4(link->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (link->stream < 0)
            return fail_step("accept on the Unix socket");
    } while (recv(link->stream, token, sizeof token, 0) != sizeof token ||
             memcmp(token, link->token, sizeof token));
    host->drop(link->listener);
    link->listener = -1;
    return 0;
}

static int unix_establish(void *handle, struct pollfd *wait)
{
    (void)handle, (void)wait;
    return 0;
}

static ssize_t check_result(ssize_t moved)
{
    if (moved >= 0)
        return moved;
    return errno == EAGAIN ? 0 : host->fail(ECONNRESET, "%s", strerror(errno));
}

static ssize_t unix_send(void *handle, const struct iovec *pieces, int count, unsigned flags)
{
    (void)flags;
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return check_result(sendmsg(((struct link *)handle)->stream, &message, MSG_NOSIGNAL));
}

static ssize_t unix_recv(void *handle, const struct iovec *pieces, int count)
{
    ssize_t received = readv(((struct link *)handle)->stream, pieces, count);
    return received ? check_result(received) : host->fail(ECONNRESET, "the stream has ended");
}

/* The kernel raises the events and nothing is buffered here, so the engine may always sleep. */
static int unix_arm(void *handle, unsigned wake, struct pollfd *wait)
{
    wait->fd = ((struct link *)handle)->stream;
    wait->events = (wake & SKIFF_WAKE_INPUT ? POLLIN : 0) | (wake & SKIFF_WAKE_ROOM ? POLLOUT : 0);
    return 0;
}

const skiff_transport *skiff_transport_open(const skiff_host *engine, const char *name)
{
    static const skiff_transport table = {
        .version = SKIFF_TRANSPORT_VERSION,
        .size = sizeof table,
        .traits = SKIFF_LINK_PRIVATE,
        .frames_name = "socket",
        .probe = unix_probe,
        .offer = unix_offer,
        .connect = unix_connect,
        .join = unix_join,
        .establish = unix_establish,
        .send = unix_send,
        .recv = unix_recv,
        .arm = unix_arm,
        .close = unix_close,
    };
    (void)name;
    host = engine;
    return &table;
}
