"""Hands each client that comes to a daemon's worker to the service that its greeting asks for."""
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

# Any other client, which the engine serves for as long as we hold it.
cdef struct Other:
    Other* next
    skiff_endpoint* link

cdef Service services[MAX_SERVICES]
cdef int service_count


cdef const Service* service_for(skiff_endpoint* link) noexcept nogil:
    cdef skiff_endpoint_info info
    cdef int at
    info.size = sizeof(info)
    for at in range(service_count if skiff_describe(link, &info) == 0 else 0):
        if (info.greeting_length == strlen(services[at].greeting)
                and memcmp(info.greeting, services[at].greeting, info.greeting_length) == 0):
            return &services[at]
    return NULL


cdef void hold(Other** others, skiff_endpoint* link) noexcept nogil:
    while others[0] != NULL:
        other = others[0]
        if skiff_state(other.link) & SKIFF_ENDED:
            others[0] = other.next
            skiff_close(other.link)
            free(other)
        else:
            others = &other.next
    others[0] = <Other*>malloc(sizeof(Other))
    if others[0] != NULL:
        others[0][0] = Other(NULL, link)


cdef void* admit(void* room) noexcept nogil:
    cdef Other* others = NULL
    cdef skiff_endpoint* link
    cdef const Service* service
    while skiff_accept(<skiff_listener*>room, SKIFF_FOREVER, &link) == 0:
        service = service_for(link)
        if service != NULL:
            service.start(<skiff_listener*>room, link)
        else:
            hold(&others, link)
    return NULL


cdef public int skiff_dispatch_offer(void (*describe)(void* service) noexcept nogil) noexcept nogil:
    """Takes a library's skiff_service. Call it before the start."""
    global service_count
    if service_count == MAX_SERVICES:
        return -ENOSPC
    describe(&services[service_count])
    service_count += 1
    return 0


cdef public int skiff_dispatch_start(skiff_listener* room) noexcept nogil:
    return thread_spawn("skiff-dispatch", admit, room)
