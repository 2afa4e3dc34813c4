/* A plain SCIF program, as separate functions. Transfers run between our window at `local` and the
 * peer's at 0. A function that fails returns -1 with errno set. A loop returns its nanoseconds. */
#include <scif.h>
#include <stddef.h>

#include "clock.h"
#include "spin.h"

static scif_epd_t listener, endpoint;

/* Returns the port. */
long listen_anywhere(void)
{
    listener = scif_open();
    if (listener < 0)
        return -1;
    int port = scif_bind(listener, 0);
    return port < 0 || scif_listen(listener, 1) < 0 ? -1 : port;
}

long accept_peer(void)
{
    struct scif_portID peer;
    return scif_accept(listener, &peer, &endpoint, SCIF_ACCEPT_SYNC);
}

long connect_to(long port)
{
    struct scif_portID target = {.port = port};
    endpoint = scif_open();
    if (endpoint < 0 || scif_get_nodeIDs(NULL, 0, &target.node) < 0)
        return -1;
    return scif_connect(endpoint, &target);
}

long open_window(void *memory, long size, long offset)
{
    return scif_register(endpoint, memory, size, offset, SCIF_PROT_READ | SCIF_PROT_WRITE,
                         SCIF_MAP_FIXED);
}

long close_window(long size, long offset)
{
    return scif_unregister(endpoint, offset, size);
}

long write_loop(long local, long size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_writeto(endpoint, local, size, 0, SCIF_RMA_SYNC) < 0)
            return -1;
    return nanoseconds() - start;
}

long read_loop(long local, long size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_readfrom(endpoint, local, size, 0, SCIF_RMA_SYNC) < 0)
            return -1;
    return nanoseconds() - start;
}

/* Inverts the window's bytes before each write, off the clock. */
long changing_write_loop(long local, uint64_t *words, long size, long count)
{
    long total = 0;
    while (count--) {
        for (long i = 0; i < size / 8; i++)
            words[i] = ~words[i];
        long took = write_loop(local, size, 1);
        if (took < 0)
            return -1;
        total += took;
    }
    return total;
}

long ping_loop(long local, uint64_t *counter, const uint64_t *inbox, long count)
{
    long start = nanoseconds();
    while (count--) {
        ++*counter;
        if (scif_writeto(endpoint, local, 8, 0, 0) < 0)
            return -1;
        await_value(inbox, *counter);
    }
    return nanoseconds() - start;
}

long pong_loop(const uint64_t *inbox, long count)
{
    long start = nanoseconds();
    for (uint64_t counter = 0; count--;) {
        counter = await_change(inbox, counter);
        if (scif_writeto(endpoint, 0, 8, 0, 0) < 0)
            return -1;
    }
    return nanoseconds() - start;
}

long request_loop(void *request, long request_size, void *response, long response_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_send(endpoint, request, request_size, SCIF_SEND_BLOCK) != request_size ||
            scif_recv(endpoint, response, response_size, SCIF_RECV_BLOCK) != response_size)
            return -1;
    return nanoseconds() - start;
}

long response_loop(void *request, long request_size, void *response, long response_size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_recv(endpoint, request, request_size, SCIF_RECV_BLOCK) != request_size ||
            scif_send(endpoint, response, response_size, SCIF_SEND_BLOCK) != response_size)
            return -1;
    return nanoseconds() - start;
}
