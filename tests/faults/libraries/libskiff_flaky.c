/* A transport that wraps tcp, and gives short reads and writes, delays, and at last an error.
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
    int epoll, timer; /* only the link's own has them */
    unsigned seeds[2];
    _Atomic long bytes_left;
};

static const skiff_host *host;
static const skiff_transport *tcp;
static skiff_transport table;

static int wrap(int result, void *inner, void **out) {
    if (!inner) return result;
    struct stream *streams = *out = calloc(1 + SKIFF_MAX_STRIPES, sizeof *streams);
    unsigned seed = atoi(getenv("FLAKY_SEED") ?: "0");
    long bytes = atol(getenv("FLAKY_BYTES") ?: "0");
    for (int at = 0; at <= SKIFF_MAX_STRIPES; at++)
        streams[at] = (struct stream){inner, -1, -1, {rand_r(&seed), rand_r(&seed)}, bytes ?: -1};
    streams->epoll = host->keep(epoll_create1(EPOLL_CLOEXEC));
    streams->timer = host->keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(streams->epoll, EPOLL_CTL_ADD, streams->timer, &event) < 0)
        return host->fail(EMFILE, "flaky has no descriptor");
    return result;
}

static void *inner_of(void *link) { return ((struct stream *)link)->inner; }

static int offer(const skiff_link_setup *setup, void *body, void **link) {
    void *inner = NULL;
    int result = tcp->offer(setup, body, &inner);
    return wrap(result, inner, link);
}

static int dial(const skiff_link_setup *setup, const void *body, size_t length, void *answer,
                void **link) {
    void *inner = NULL;
    int result = tcp->connect(setup, body, length, answer, &inner);
    return wrap(result, inner, link);
}

static int join(void *link, const void *answer, size_t length) {
    return tcp->join(inner_of(link), answer, length);
}

static int establish(void *link, struct pollfd *wait) {
    return tcp->establish(inner_of(link), wait);
}
static void adopt(void *link, int socket) { tcp->adopt(inner_of(link), socket); }
static void adopt_stripe(void *link, int at, int socket) {
    tcp->adopt_stripe(inner_of(link), at, socket);
}

static void *stripe(void *link, int index) {
    struct stream *further = (struct stream *)link + 1 + index;
    void *inner = tcp->stripe(inner_of(link), index);
    if (inner && further->inner != inner) further->inner = inner;
    return inner ? further : NULL;
}

static ssize_t move(struct stream *stream, const struct iovec *pieces, int count, int sending) {
    unsigned draw = rand_r(&stream->seeds[sending]);
    struct iovec first = *pieces;
    if (stream->bytes_left == 0) return host->fail(EIO, "flaky has failed, as it was asked to");
    if (draw % 4 == 0 && first.iov_len > 0) {
        first.iov_len = draw % 16 ? 1 + draw / 16 % first.iov_len : 0;
        pieces = &first, count = 1;
        /* What is held back needs an event of its own. */
        timerfd_settime(stream->timer, 0,
                        &(struct itimerspec){.it_value.tv_nsec = 1 + draw % 200000}, NULL);
        if (first.iov_len == 0) return 0;
    }
    ssize_t moved = sending ? tcp->send(stream->inner, pieces, count, 0)
                            : tcp->recv(stream->inner, pieces, count);
    long left = stream->bytes_left;
    if (moved > 0 && left > 0) stream->bytes_left = moved < left ? left - moved : 0;
    return moved;
}

static ssize_t give(void *link, const struct iovec *pieces, int count, unsigned flags) {
    (void)flags;
    return move(link, pieces, count, 1);
}

static ssize_t take(void *link, const struct iovec *pieces, int count) {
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

static void end(void *link) {
    struct stream *streams = link;
    tcp->close(streams->inner);
    host->drop(streams->epoll), host->drop(streams->timer);
    free(streams);
}

const skiff_transport *skiff_transport_open(const skiff_host *given, const char *name) {
    typeof(&skiff_transport_open) open = dlsym(dlopen("libskiff_tcp.so", RTLD_NOW), __func__);
    host = given, tcp = open(host, name);
    table = (skiff_transport){SKIFF_TRANSPORT_VERSION,
                              sizeof table,
                              .frames_name = "stream",
                              .probe = tcp->probe,
                              .offer = offer,
                              .connect = dial,
                              .join = join,
                              .establish = establish,
                              .adopt = adopt,
                              .send = give,
                              .recv = take,
                              .arm = arm,
                              .close = end,
                              .stripe = stripe,
                              .adopt_stripe = adopt_stripe};
    return &table;
}
