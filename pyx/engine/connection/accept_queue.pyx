"""A listener's endpoints and its accept queue.

The list holds a reference to each endpoint. Accepting takes another, for the caller.
"""
from pyx.engine.api.register cimport window_add_or_fail
from pyx.engine.api.stats cimport listener_keep_counters
from pyx.engine.core.locks cimport (
    check_listener_locked, endpoint_lock, endpoint_unlock, listener_lock, listener_unlock,
)
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Window
from pyx.engine.core.waitqueue cimport waitq_wake
from pyx.engine.core.window_table cimport window_table_nth
from pyx.engine.progress.progress cimport send_and_release
from pyx.includes.api cimport SKIFF_CAN_RECV, SKIFF_ENDED
from pyx.includes.atomic cimport atomic_get_pointer, atomic_set, atomic_set_pointer


cdef void listener_publish_state(Listener* listener) noexcept nogil:
    """Wakes the threads in skiff_accept, and the listener's watchers."""
    check_listener_locked(listener)
    atomic_set(&listener.waitq.state, (SKIFF_CAN_RECV if listener.waiting else 0)
               | (SKIFF_ENDED if listener.closed else 0))
    waitq_wake(&listener.waitq)


cdef bint accept_queue_has_space(Listener* listener) noexcept nogil:
    listener_lock(listener)
    cdef bint has_space = not listener.deferred or listener.waiting < listener.backlog
    listener_unlock(listener)
    return has_space


cdef void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil:
    """Queues a new endpoint, and announces the windows to it. Takes over the reference."""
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
        window_add_or_fail(ep, <Window*>window_table_nth(&listener.windows, at))
    if listener.windows.count > 0 and not ep.error:
        send_and_release(ep)
    endpoint_unlock(ep)
    listener_publish_state(listener)
    listener_unlock(listener)


cdef void remove_endpoint(Listener* listener, Endpoint* ep) noexcept nogil:
    if listener.first_waiting == ep:
        listener.first_waiting = ep.conn.next
    if atomic_get_pointer(&listener.last_notifier) == ep:
        atomic_set_pointer(&listener.last_notifier, NULL)
    (&ep.conn.previous.conn.next if ep.conn.previous != NULL else &listener.first)[0] = ep.conn.next
    (&ep.conn.next.conn.previous if ep.conn.next != NULL else &listener.last)[0] = ep.conn.previous
    endpoint_drop(ep)


cdef void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil:
    """An ended endpoint stays queued only if a message is unread or a thread is accepting."""
    listener_lock(listener)
    endpoint_lock(ep)
    ep.conn.detached = True
    listener_keep_counters(listener, ep)
    endpoint_unlock(ep)
    if ep.conn.accepted:
        remove_endpoint(listener, ep)
    elif (listener.deferred or listener.is_worker_listener
          or not (ep.mailbox.head != NULL or listener.acceptors)):
        listener.waiting -= 1
        remove_endpoint(listener, ep)
        listener_publish_state(listener)
    listener_unlock(listener)


cdef Endpoint* accept_queue_pop(Listener* listener) noexcept nogil:
    """Accepts the oldest endpoint. The queue must not be empty."""
    check_listener_locked(listener)
    cdef Endpoint* ep = endpoint_hold(listener.first_waiting)
    listener.first_waiting = ep.conn.next
    listener.waiting -= 1
    ep.conn.accepted = True
    if ep.conn.detached:
        remove_endpoint(listener, ep)
    listener_publish_state(listener)
    return ep
