"""Where rank 0 listens while a group forms."""
from libc.errno cimport EADDRINUSE

from pyx.base.errors cimport fail, last_error
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.entries cimport entry_publish, entry_withdraw
from pyx.group.hosts cimport (
    MAX_ZONE, is_link_local, is_named, join_host_and_port, with_port_of, with_zone, zone_of,
)
from pyx.group.launchers cimport DERIVED_PORTS, derived_port, has_entry
from pyx.group.model cimport FOR_CONTROL
from pyx.group.words cimport group_listen
from pyx.includes.api cimport skiff_listener_address, skiff_listener_close


cdef int open_at(const Group* group, const char* address, skiff_listener** door,
                 char* bound) noexcept nogil:
    cdef int result = group_listen(group, address, FOR_CONTROL, door)
    if result == 0:
        with_port_of(address, skiff_listener_address(door[0]), bound)
    return result


cdef int open_at_given(const Group* group, const char* given, skiff_listener** door,
                       char* bound) noexcept nogil:
    """A name may resolve to loopback here, or not yet at all, so it stands for every interface."""
    cdef char address[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    with_port_of(<const char*>"*:0" if is_named(given) else given, given, address)
    cdef int result = open_at(group, address, door, bound)
    if result in (0, -EADDRINUSE) or not is_link_local(given):
        return result
    with_zone(given, "", address)
    zone_of(address, zone)
    with_zone(given, zone, address)
    return open_at(group, address, door, bound) if zone[0] else result


cdef int open_at_derived(const Group* group, const Seat* seat, skiff_listener** door,
                         char* bound) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef int turn, result
    for turn in range(DERIVED_PORTS):
        join_host_and_port("*", derived_port(seat, turn), address)
        result = open_at(group, address, door, bound)
        if result != -EADDRINUSE:
            return result
    return open_at(group, "*:0", door, bound) if has_entry(seat) else -EADDRINUSE


cdef int door_open(const Group* group, const Seat* seat, skiff_listener** door,
                   char* bound) noexcept nogil:
    cdef int result = (open_at_derived(group, seat, door, bound) if seat.first_host[0]
                       else open_at_given(group, seat.address, door, bound))
    if result < 0 and seat.job:
        return fail(-result, "%s, through the group_address setting", last_error())
    if result < 0 or not has_entry(seat):
        return result
    return entry_publish(seat, group.name, bound, skiff_listener_address(door[0]))


cdef void door_close(const Seat* seat, skiff_listener* door) noexcept nogil:
    if door != NULL:
        entry_withdraw(seat)
    skiff_listener_close(door)
