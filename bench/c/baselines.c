/* The baselines: copies, shared memory and sockets, with no library.
 * Each loop returns the nanoseconds it took, or -1 with errno set. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "clock.h"
#include "spin.h"

long copy_loop(void *to, const void *from, long size, long count)
{
    long start = nanoseconds();
    while (count--) {
        memcpy(to, from, size);
        __asm__ volatile("" ::: "memory"); /* or the compiler may keep only the last copy */
    }
    return nanoseconds() - start;
}

struct half {
    char *to;
    const char *from;
    long size, count;
    uint64_t begun, ended;
};

static void *copy_half(void *argument)
{
    struct half *half = argument;
    __atomic_store_n(&half->ended, 1, __ATOMIC_RELEASE);
    for (uint64_t turn = 2; half->count--; turn++) {
        await_value(&half->begun, turn);
        memcpy(half->to, half->from, half->size);
        __atomic_store_n(&half->ended, turn, __ATOMIC_RELEASE);
    }
    return NULL;
}

/* A second thread, which spins on another core, takes half of each copy. */
long split_copy_loop(char *to, const char *from, long size, long count)
{
    struct half half = {to + size / 2, from + size / 2, size - size / 2, count, 0, 0};
    pthread_attr_t elsewhere;
    pthread_t thread;
    cpu_set_t cores;
    sched_getaffinity(0, sizeof(cores), &cores);
    CPU_CLR(sched_getcpu(), &cores);
    pthread_attr_init(&elsewhere);
    pthread_attr_setaffinity_np(&elsewhere, sizeof(cores), &cores);
    errno = pthread_create(&thread, &elsewhere, copy_half, &half);
    pthread_attr_destroy(&elsewhere);
    if (errno)
        return -1;
    await_value(&half.ended, 1);
    long start = nanoseconds();
    for (uint64_t turn = 2; count--; turn++) {
        __atomic_store_n(&half.begun, turn, __ATOMIC_RELEASE);
        memcpy(to, from, size / 2);
        await_value(&half.ended, turn);
    }
    long took = nanoseconds() - start;
    pthread_join(thread, NULL);
    return took;
}

long ping_loop(uint64_t *outbox, uint64_t *counter, const uint64_t *inbox, long count)
{
    long start = nanoseconds();
    while (count--) {
        __atomic_store_n(outbox, ++*counter, __ATOMIC_RELEASE);
        await_value(inbox, *counter);
    }
    return nanoseconds() - start;
}

long pong_loop(uint64_t *outbox, const uint64_t *inbox, long count)
{
    long start = nanoseconds();
    for (uint64_t counter = 0; count--;) {
        counter = await_change(inbox, counter);
        __atomic_store_n(outbox, counter, __ATOMIC_RELEASE);
    }
    return nanoseconds() - start;
}

/* `flags` is MSG_DONTWAIT to poll, or MSG_WAITALL to sleep in the kernel. */
static int send_all(long socket, const char *data, long size, long flags)
{
    while (size > 0) {
        ssize_t sent = send(socket, data, size, (flags & MSG_DONTWAIT) | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return -1;
        if (sent > 0)
            data += sent, size -= sent;
    }
    return 0;
}

static int receive_all(long socket, char *data, long size, long flags)
{
    while (size > 0) {
        ssize_t received = recv(socket, data, size, flags);
        if (received == 0)
            errno = ECONNRESET;
        if (received <= 0 && errno != EAGAIN)
            return -1;
        if (received > 0)
            data += received, size -= received;
    }
    return 0;
}

long request_loop(long socket, long flags, const void *request, long request_size,
                  void *response, long response_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (send_all(socket, request, request_size, flags) ||
            receive_all(socket, response, response_size, flags))
            return -1;
    return nanoseconds() - start;
}

long response_loop(long socket, long flags, void *request, long request_size,
                   const void *response, long response_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (receive_all(socket, request, request_size, flags) ||
            send_all(socket, response, response_size, flags))
            return -1;
    return nanoseconds() - start;
}

struct stripe {
    pthread_t thread;
    pthread_barrier_t *together;
    long socket, sends, size, count, took;
    char *data;
    int error;
};

static void *stripe_loop(void *argument)
{
    struct stripe *s = argument;
    char token[8] = {0};
    pthread_barrier_wait(s->together);
    long start = nanoseconds();
    while (s->count--) {
        if (!s->error &&
            (s->sends ? request_loop(s->socket, MSG_WAITALL, s->data, s->size, token, 8, 1)
                      : response_loop(s->socket, MSG_WAITALL, s->data, s->size, token, 8, 1)) < 0)
            s->error = errno;
        if (s->sends)
            pthread_barrier_wait(s->together); /* one write lands before the next starts */
    }
    s->took = nanoseconds() - start;
    return NULL;
}

/* Writes that are split evenly over the sockets, with a thread for each. */
long striped_loop(const long *sockets, long streams, long sends, char *data, long size, long count)
{
    struct stripe stripes[streams];
    pthread_barrier_t together;
    long took = 0;
    int error = 0;
    pthread_barrier_init(&together, NULL, streams);
    for (long i = 0; i < streams; i++) {
        long first = size * i / streams, end = size * (i + 1) / streams;
        stripes[i] = (struct stripe){.together = &together, .socket = sockets[i], .sends = sends,
                                     .size = end - first, .count = count, .data = data + first};
        if ((errno = pthread_create(&stripes[i].thread, NULL, stripe_loop, &stripes[i])))
            return -1;
    }
    for (long i = 0; i < streams; i++) {
        pthread_join(stripes[i].thread, NULL);
        took = stripes[i].took > took ? stripes[i].took : took;
        error = error ? error : stripes[i].error;
    }
    pthread_barrier_destroy(&together);
    errno = error;
    return error ? -1 : took;
}
