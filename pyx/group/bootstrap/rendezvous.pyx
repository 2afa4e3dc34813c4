"""Where rank 0 listens during the bootstrap."""
from libc.errno cimport EADDRINUSE

from pyx.base.errors cimport fail, last_error
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.bootstrap.entry cimport entry_publish, entry_withdraw
from pyx.group.bootstrap.launchers cimport DERIVED_PORTS, derived_port, has_entry
from pyx.group.core.addresses cimport (
    MAX_ZONE, is_named, join_host_and_port, takes_zone, with_port_of, with_zone, zone_of,
)
from pyx.group.core.control cimport group_listen
from pyx.group.core.types cimport FOR_CONTROL
from pyx.includes.api cimport skiff_listener_address, skiff_listener_close


cdef int listen_at_given(const Group* group, const char* given, skiff_listener** listener,
                         char* bound) noexcept nogil:
    """A name may resolve to loopback here, or not yet at all, so it stands for every interface."""
    cdef char address[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    with_port_of(<const char*>"*:0" if is_named(given) else given, given, address)
    cdef int result = group_listen(group, address, FOR_CONTROL, listener, bound)
    if result in (0, -EADDRINUSE) or not takes_zone(given):
        return result
    with_zone(given, "", address)
    zone_of(address, zone)
    with_zone(given, zone, address)
    return group_listen(group, address, FOR_CONTROL, listener, bound) if zone[0] else result


cdef int listen_at_derived(const Group* group, const BootstrapInfo* info, skiff_listener** listener,
                           char* bound) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef int index, result = 0
    for index in range(DERIVED_PORTS):
        join_host_and_port("*", derived_port(info, index), address)
        result = group_listen(group, address, FOR_CONTROL, listener, bound)
        if result != -EADDRINUSE:
            return result
    return group_listen(group, "*:0", FOR_CONTROL, listener, bound) if has_entry(info) else result


cdef int rendezvous_open(const Group* group, const BootstrapInfo* info, skiff_listener** listener,
                         char* bound) noexcept nogil:
    cdef int result = (listen_at_derived(group, info, listener, bound) if info.first_host[0]
                       else listen_at_given(group, info.address, listener, bound))
    if result < 0 and info.job:
        return fail(-result, "%s, through the group_address setting", last_error())
    if result < 0 or not has_entry(info):
        return result
    return entry_publish(info, group.unique_id, bound, skiff_listener_address(listener[0]))


cdef void rendezvous_close(const BootstrapInfo* info, skiff_listener* listener) noexcept nogil:
    if listener != NULL:
        entry_withdraw(info)
    skiff_listener_close(listener)
