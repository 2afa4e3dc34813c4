"""Routes each client of a daemon's worker to the service that its private data names."""
from libc.errno cimport ENOSPC
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, strlen

from forwarder.dispatch.service cimport Service
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_accept, skiff_close, skiff_describe, skiff_endpoint,
    skiff_endpoint_info, skiff_listener, skiff_state,
)
from pyx.includes.threads cimport thread_spawn

cdef enum:
    MAX_SERVICES = 4

# A client of no service. The engine serves it for as long as its endpoint stays open.
cdef struct PlainClient:
    PlainClient* next
    skiff_endpoint* endpoint

cdef Service services[MAX_SERVICES]
cdef int service_count


cdef const Service* service_for(skiff_endpoint* endpoint) noexcept nogil:
    cdef skiff_endpoint_info info
    cdef int at
    info.size = sizeof(info)
    for at in range(service_count if skiff_describe(endpoint, &info) == 0 else 0):
        if (info.greeting_length == strlen(services[at].greeting)
                and memcmp(info.greeting, services[at].greeting, info.greeting_length) == 0):
            return &services[at]
    return NULL


cdef void keep_open(PlainClient** clients, skiff_endpoint* endpoint) noexcept nogil:
    """Keeps the endpoint open, and closes those in the list that have ended."""
    while clients[0] != NULL:
        client = clients[0]
        if skiff_state(client.endpoint) & SKIFF_ENDED:
            clients[0] = client.next
            skiff_close(client.endpoint)
            free(client)
        else:
            clients = &client.next
    clients[0] = <PlainClient*>malloc(sizeof(PlainClient))
    if clients[0] != NULL:
        clients[0][0] = PlainClient(NULL, endpoint)


cdef void* accept_loop(void* listener) noexcept nogil:
    cdef PlainClient* clients = NULL
    cdef skiff_endpoint* endpoint
    cdef const Service* service
    while skiff_accept(<skiff_listener*>listener, SKIFF_FOREVER, &endpoint) == 0:
        service = service_for(endpoint)
        if service != NULL:
            service.start(<skiff_listener*>listener, endpoint)
        else:
            keep_open(&clients, endpoint)
    return NULL


cdef public int skiff_dispatch_offer(void (*describe)(void* service) noexcept nogil) noexcept nogil:
    """Registers a library's skiff_service function. Call it before skiff_dispatch_start."""
    global service_count
    if service_count == MAX_SERVICES:
        return -ENOSPC
    describe(&services[service_count])
    service_count += 1
    return 0


cdef public int skiff_dispatch_start(skiff_listener* listener) noexcept nogil:
    return thread_spawn("skiff-dispatch", accept_loop, listener)
