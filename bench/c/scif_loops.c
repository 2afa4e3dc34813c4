/* A plain SCIF program, in pieces. Each side has one window, at offset 0.
 * Each function returns -1 with errno set when it fails; a loop returns its nanoseconds. */
#include <scif.h>
#include <stddef.h>

#include "clock.h"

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

long open_window(void *memory, long size)
{
    return scif_register(endpoint, memory, size, 0, SCIF_PROT_READ | SCIF_PROT_WRITE,
                         SCIF_MAP_FIXED);
}

long close_window(long size)
{
    return scif_unregister(endpoint, 0, size);
}

long write_loop(long size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_writeto(endpoint, 0, size, 0, SCIF_RMA_SYNC) < 0)
            return -1;
    return nanoseconds() - start;
}

long read_loop(long size, long count)
{
    long start = nanoseconds();
    while (count--)
        if (scif_readfrom(endpoint, 0, size, 0, SCIF_RMA_SYNC) < 0)
            return -1;
    return nanoseconds() - start;
}
