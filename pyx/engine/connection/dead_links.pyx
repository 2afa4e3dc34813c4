"""Remembers which transports have carried nothing to a host, since finding out takes seconds."""
from libc.errno cimport ENODEV
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset, strcpy

from pyx.base.errors cimport fail
from pyx.base.settings.transports cimport TRANSPORT_NAME
from pyx.engine.core.locks cimport check_control_locked
from pyx.includes.threads cimport now

cdef enum:
    CAPACITY = 1024
    MEMORY = 300  # seconds

# It is compared as bytes.
cdef struct Route:
    char transport[TRANSPORT_NAME]
    char boot_id[40]
    uint64_t networks[2]

cdef struct DeadLink:
    Route route
    double expiry

cdef DeadLink dead_links[CAPACITY]
cdef size_t count


cdef Route route_of(const Handshake* handshake) noexcept nogil:
    cdef Route route
    memset(&route, 0, sizeof(route))
    strcpy(route.transport, handshake.transport_name)
    memcpy(route.boot_id, handshake.theirs.boot_id, sizeof(route.boot_id))
    route.networks[0], route.networks[1] = handshake.ours.network, handshake.theirs.network
    return route


cdef void dead_link_note(const Handshake* handshake) noexcept nogil:
    global count
    check_control_locked()
    cdef DeadLink* entry = &dead_links[count % CAPACITY]
    entry.route, entry.expiry = route_of(handshake), now() + <double>MEMORY
    count += 1


cdef int dead_link_check(const Handshake* handshake) noexcept nogil:
    check_control_locked()
    cdef Route route = route_of(handshake)
    cdef size_t at
    for at in range(min(count, <size_t>CAPACITY)):
        if (memcmp(&dead_links[at].route, &route, sizeof(route)) == 0
                and now() < dead_links[at].expiry):
            return fail(ENODEV, "nothing came back over it from this host within the last %d s; "
                        "check the route and the firewall", MEMORY)
    return 0
