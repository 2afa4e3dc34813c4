/* A transport that wraps tcp, and injects short reads and writes, delays and a final error.
 *
 * FLAKY_SEED seeds it. FLAKY_BYTES makes each stream fail after moving about that many. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <skiff_transport.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct stream {
    void *inner;
    int epoll, timer; /* a stripe has neither, since its threads wait on the socket itself */
    unsigned seeds[2];
    _Atomic long bytes_left;
};

static const skiff_host *host;
static const skiff_transport *tcp;
static skiff_transport table;

static int wrap_socket(const skiff_link_setup *setup, int socket, void **link) {
    static unsigned streams;
    void *inner = NULL;
    int result = tcp->wrap_socket(setup, socket, &inner);
    if (result < 0) return result;
    struct stream *stream = *link = malloc(sizeof *stream);
    unsigned seed = atoi(getenv("FLAKY_SEED") ?: "0") + streams++;
    long bytes = atol(getenv("FLAKY_BYTES") ?: "0");
    *stream = (struct stream){inner, -1, -1, {rand_r(&seed), rand_r(&seed)}, bytes ?: -1};
    if (setup->is_stripe) return 0;
    stream->epoll = host->keep(epoll_create1(EPOLL_CLOEXEC));
    stream->timer = host->keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(stream->epoll, EPOLL_CTL_ADD, stream->timer, &event) < 0)
        return host->fail(EMFILE, "flaky has no descriptor");
    return 0;
}

static ssize_t move(struct stream *stream, const struct iovec *pieces, int count, int sending) {
    unsigned chance = rand_r(&stream->seeds[sending]);
    struct iovec first = *pieces;
    if (stream->bytes_left == 0) return host->fail(EIO, "flaky has failed, as it was asked to");
    if (chance % 4 == 0 && first.iov_len > 0) {
        first.iov_len = chance % 16 ? 1 + chance / 16 % first.iov_len : 0;
        pieces = &first, count = 1;
        /* The bytes that were held back need an event of its own. */
        timerfd_settime(stream->timer, 0,
                        &(struct itimerspec){.it_value.tv_nsec = 1 + chance % 200000}, NULL);
        if (first.iov_len == 0) return 0;
    }
    ssize_t moved = sending ? tcp->send(stream->inner, pieces, count, 0)
                            : tcp->recv(stream->inner, pieces, count);
    long left = stream->bytes_left;
    if (moved > 0 && left > 0) stream->bytes_left = moved < left ? left - moved : 0;
    return moved;
}

static ssize_t flaky_send(void *link, const struct iovec *pieces, int count, unsigned flags) {
    (void)flags;
    return move(link, pieces, count, 1);
}

static ssize_t flaky_recv(void *link, const struct iovec *pieces, int count) {
    return move(link, pieces, count, 0);
}

static int arm(void *link, unsigned wake, struct pollfd *wait) {
    struct stream *stream = link;
    struct epoll_event events[2];
    tcp->arm(stream->inner, wake, wait);
    if (stream->epoll < 0) return 0;
    *events = (struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLET};
    epoll_ctl(stream->epoll, EPOLL_CTL_ADD, wait->fd, events);
    *wait = (struct pollfd){.fd = stream->epoll, .events = wake ? POLLIN : 0};
    return wake && epoll_wait(stream->epoll, events, 2, 0) > 0;
}

static void flaky_close(void *link) {
    struct stream *stream = link;
    tcp->close(stream->inner);
    host->drop(stream->epoll), host->drop(stream->timer);
    free(stream);
}

const skiff_transport *skiff_transport_open(const skiff_host *engine, const char *name) {
    typeof(&skiff_transport_open) open = dlsym(dlopen("libskiff_tcp.so", RTLD_NOW), __func__);
    host = engine, tcp = open(host, name);
    table = (skiff_transport){SKIFF_TRANSPORT_VERSION,
                              sizeof table,
                              .frames_name = "stream",
                              .probe = tcp->probe,
                              .wrap_socket = wrap_socket,
                              .send = flaky_send,
                              .recv = flaky_recv,
                              .arm = arm,
                              .close = flaky_close};
    return &table;
}
