/* A transport that opens its own streams, a main one and two stripes, each with its token. */
#define _GNU_SOURCE
#include <errno.h>
#include <skiff_transport.h>
#include <stdlib.h>
#include <string.h>

enum { STRIPES = 2 };

static const skiff_host *host;

static int probe(const skiff_settings *settings, char *detail, size_t capacity, const char *name) {
    (void)settings, (void)detail, (void)capacity, (void)name;
    return 0;
}

static int *new_link(void **link) {
    return *link = memset(malloc((1 + STRIPES) * sizeof(int)), -1, (1 + STRIPES) * sizeof(int));
}

static int offer(const skiff_link_setup *setup, void *body, void **link) {
    new_link(link);
    memcpy(body, setup->stripe_tokens, STRIPES * SKIFF_TOKEN_LENGTH);
    return STRIPES * SKIFF_TOKEN_LENGTH;
}

static int striped_connect(const skiff_link_setup *setup, const void *body, size_t length,
                           void *answer, void **link) {
    int *sockets = new_link(link);
    (void)length, (void)answer;
    for (int at = 0; at <= STRIPES; at++) {
        const void *token = at ? (const char *)body + (at - 1) * SKIFF_TOKEN_LENGTH
                               : (const void *)setup->token;
        sockets[at] = host->keep(socket(setup->peer->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        if (connect(sockets[at], setup->peer, setup->peer_length) < 0 ||
            send(sockets[at], token, SKIFF_TOKEN_LENGTH, MSG_NOSIGNAL) < 0)
            return host->fail(errno, "cannot connect");
    }
    return 0;
}

static void adopt(void *link, int socket) { *(int *)link = socket; }
static void adopt_stripe(void *link, int at, int socket) { ((int *)link)[1 + at] = socket; }
static void *stripe(void *link, int at) { return at < STRIPES ? (int *)link + 1 + at : NULL; }

static int establish(void *link, struct pollfd *wait) {
    (void)wait;
    for (int at = 0; at <= STRIPES; at++)
        if (((int *)link)[at] < 0) return -EAGAIN;
    return 0;
}

static ssize_t check_result(ssize_t count) {
    if (count > 0) return count;
    return count < 0 && errno == EAGAIN ? 0 : host->fail(ECONNRESET, "the stream has ended");
}

static ssize_t striped_send(void *link, const struct iovec *pieces, int count, unsigned flags) {
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    (void)flags;
    return check_result(sendmsg(*(int *)link, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static ssize_t striped_recv(void *link, const struct iovec *pieces, int count) {
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return check_result(recvmsg(*(int *)link, &message, MSG_DONTWAIT));
}

static int arm(void *link, unsigned wake, struct pollfd *wait) {
    wait->fd = *(int *)link;
    wait->events = (wake & SKIFF_WAKE_INPUT ? POLLIN : 0) | (wake & SKIFF_WAKE_ROOM ? POLLOUT : 0);
    return 0;
}

static void striped_close(void *link) {
    for (int at = 0; at <= STRIPES; at++) host->drop(((int *)link)[at]);
    free(link);
}

const skiff_transport *skiff_transport_open(const skiff_host *engine, const char *name) {
    static const skiff_transport table = {
        SKIFF_TRANSPORT_VERSION, sizeof table, SKIFF_LINK_SEALABLE, .frames_name = "stream",
        .probe = probe, .offer = offer, .connect = striped_connect, .establish = establish,
        .adopt = adopt, .send = striped_send, .recv = striped_recv, .arm = arm,
        .close = striped_close, .stripe = stripe, .adopt_stripe = adopt_stripe};
    (void)name;
    host = engine;
    return &table;
}
