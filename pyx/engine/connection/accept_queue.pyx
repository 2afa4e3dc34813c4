"""A listener's endpoints and its accept queue.

The list holds a reference to each endpoint. Accepting takes another, for the caller.
"""
from libc.errno cimport ENOMEM

from pyx.engine.api.register cimport window_grant
from pyx.engine.api.stats cimport count_departure
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Window
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport window_table_nth
from pyx.includes.api cimport SKIFF_CAN_RECV, SKIFF_ENDED
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set, atomic_set_pointer


cdef void announce_state(Listener* listener) noexcept nogil:
    atomic_set(&listener.waitq.state, (SKIFF_CAN_RECV if listener.waiting else 0)
               | (SKIFF_ENDED if listener.closed else 0))
    waitq_wake(&listener.waitq)


cdef bint listener_has_room(Listener* listener) noexcept nogil:
    listener_lock(listener)
    cdef bint room = not listener.deferred or listener.waiting < listener.backlog
    listener_unlock(listener)
    return room


cdef void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil:
    """Takes over the caller's reference."""
    cdef size_t at
    listener_lock(listener)
    ep.conn.previous = listener.last
    (&listener.last.conn.next if listener.last != NULL else &listener.first)[0] = ep
    listener.last = ep
    if listener.first_waiting == NULL:
        listener.first_waiting = ep
    listener.waiting += 1
    listener.total_peers += 1
    endpoint_lock(ep)
    for at in range(listener.windows.count):
        if not ep.error and window_grant(ep, <Window*>window_table_nth(&listener.windows, at)) < 0:
            endpoint_fail(ep, ENOMEM)
    endpoint_unlock(ep)
    announce_state(listener)
    listener_unlock(listener)


cdef void unlist(Listener* listener, Endpoint* ep) noexcept nogil:
    if listener.first_waiting == ep:
        listener.first_waiting = ep.conn.next
    if atomic_get_pointer(&listener.last_notifier) == ep:
        atomic_set_pointer(&listener.last_notifier, NULL)
    (&ep.conn.previous.conn.next if ep.conn.previous != NULL else &listener.first)[0] = ep.conn.next
    (&ep.conn.next.conn.previous if ep.conn.next != NULL else &listener.last)[0] = ep.conn.previous
    endpoint_drop(ep)


cdef void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil:
    """The endpoint has ended. It stays in the queue if accepting it would tell someone anything."""
    listener_lock(listener)
    endpoint_lock(ep)
    ep.conn.detached = True
    count_departure(listener, ep)
    endpoint_unlock(ep)
    if ep.conn.accepted:
        unlist(listener, ep)
    elif (listener.deferred or listener.unattended
          or not (ep.mailbox.head != NULL or listener.acceptors)):
        listener.waiting -= 1
        unlist(listener, ep)
        announce_state(listener)
    listener_unlock(listener)


cdef Endpoint* take_waiting(Listener* listener) noexcept nogil:
    cdef Endpoint* ep = endpoint_hold(listener.first_waiting)
    listener.first_waiting = ep.conn.next
    listener.waiting -= 1
    ep.conn.accepted = True
    if ep.conn.detached:
        unlist(listener, ep)
    announce_state(listener)
    return ep
