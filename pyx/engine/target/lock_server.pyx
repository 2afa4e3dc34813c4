"""The target's side of window locks, which let a triggered chain see each notified write once.

A chain has a guard on each window that it waits on and then uses. Whoever would change such a
window must first lock it. The lock is granted while the chain still lacks a notification, and to
one writer at a time. A request names all its windows and gets them together, so that two writers
cannot deadlock.
"""
from libc.errno cimport ECONNRESET, ENOMEM
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.base.fork cimport fork_zero_in_child
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.core.endpoint cimport endpoint_changed, protocol_error
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_enqueue_urgent
from pyx.engine.core.references cimport (
    endpoint_drop, endpoint_hold, window_hold, window_unreference,
)
from pyx.engine.core.tags cimport notification_try, notifications_unread
from pyx.engine.core.types cimport Op
from pyx.engine.core.upcalls cimport endpoint_resume
from pyx.engine.core.wakeup cimport endpoint_hang_up
from pyx.engine.core.window_table cimport window_table_at
from pyx.engine.core.wire cimport FRAME_LOCKED, FRAME_LOCKING
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set, atomic_set_pointer
from pyx.includes.linux cimport ECANCELED, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock
from pyx.includes.startup cimport at_load
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef struct Locks:
    pthread_mutex_t mutex  # also guards each window's `guards` and `locked`
    Lock* waiting  # oldest first

cdef Locks locks


cdef bint is_free(const Window* window) noexcept nogil:
    cdef const Guard* guard = window.guards
    while guard != NULL and notifications_unread(&window.notifications) < guard.awaited:
        guard = guard.next
    return guard == NULL and not window.locked


cdef bint try_grant(Lock* lock) noexcept nogil:
    cdef int at
    for at in range(lock.count):
        if not is_free(lock.windows[at]):
            return False
    for at in range(lock.count):
        lock.windows[at].locked = True
    atomic_set(&lock.granted, True)
    return True


cdef Endpoint* grant_next() noexcept nogil:
    """Grants what it can, up to a peer's lock. Returns a reference to that peer's endpoint."""
    cdef Lock** link = &locks.waiting
    cdef Endpoint* ep = NULL
    cdef Lock* lock
    pthread_mutex_lock(&locks.mutex)
    while link[0] != NULL and ep == NULL:
        lock = link[0]
        if not try_grant(lock):
            link = &lock.next
            continue
        link[0] = lock.next
        if lock.endpoint == NULL:
            futex_wake(&lock.granted)
        else:
            ep = endpoint_hold(lock.endpoint)
    pthread_mutex_unlock(&locks.mutex)
    return ep


cdef void queue_grant(Endpoint* ep) noexcept nogil:
    cdef const Lock* lock = ep.target.peer_lock
    cdef Op* op = (op_enqueue_urgent(ep, FRAME_LOCKED) if lock != NULL and atomic_get(&lock.granted)
                   else NULL)
    if op != NULL:
        op.offset = lock.id


cdef void send_grant(void* endpoint, int unused) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    endpoint_lock(ep)
    queue_grant(ep)
    endpoint_resume(ep, 0)
    endpoint_unlock(ep)
    endpoint_drop(ep)


cdef void locks_grant(Endpoint* locked_ep) noexcept nogil:
    """`locked_ep` is the endpoint that this thread has locked, if any. It may not lock a second, so
    a pool thread sends the grants of the others.
    """
    cdef Endpoint* ep = grant_next()
    while ep != NULL:
        if locked_ep == NULL:
            send_grant(ep, 0)
        elif ep == locked_ep:
            queue_grant(ep)
            endpoint_drop(ep)
        elif thread_pool_run(send_grant, ep, 0) < 0:
            endpoint_hang_up(ep, ECONNRESET)  # or it would wait for ever
            endpoint_drop(ep)
        ep = grant_next()


cdef void guard_add(Guard* guard) noexcept nogil:
    pthread_mutex_lock(&locks.mutex)
    guard.next = guard.window.guards
    atomic_set_pointer(&guard.window.guards, guard)
    pthread_mutex_unlock(&locks.mutex)


cdef void guard_remove(Guard* guard) noexcept nogil:
    cdef Guard** link = &guard.window.guards
    pthread_mutex_lock(&locks.mutex)
    while link[0] != guard:
        link = &link[0].next
    atomic_set_pointer(link, guard.next)
    pthread_mutex_unlock(&locks.mutex)
    locks_grant(NULL)


cdef void guard_await(Guard* guard, int awaited) noexcept nogil:
    """Sets how many notifications the chain needs before it next uses the window."""
    if awaited != guard.awaited:
        pthread_mutex_lock(&locks.mutex)
        guard.awaited = awaited
        pthread_mutex_unlock(&locks.mutex)
        locks_grant(NULL)


cdef bint guard_take_notification(Window* window, Guard* guard, Tag** tag) noexcept nogil:
    """Takes a notification for the guard's chain, if there is one. Both counts fall at once, or a
    writer would find the window free between the two.
    """
    pthread_mutex_lock(&locks.mutex)
    cdef bint taken = notification_try(&window.notifications, tag)
    guard.awaited -= taken
    pthread_mutex_unlock(&locks.mutex)
    return taken


cdef void add_window(Lock* lock, Window* window) noexcept nogil:
    atomic_add(&window.references, 1)
    lock.windows[lock.count] = window
    lock.count += 1


cdef void request_lock(Lock* lock, Endpoint* locked_ep) noexcept nogil:
    cdef Lock** link = &locks.waiting
    pthread_mutex_lock(&locks.mutex)
    while link[0] != NULL:
        link = &link[0].next
    link[0] = lock
    pthread_mutex_unlock(&locks.mutex)
    locks_grant(locked_ep)


cdef void lock_release(Lock* lock, Endpoint* locked_ep) noexcept nogil:
    """Releases the lock, or withdraws the request if it has not been granted."""
    cdef Lock** link = &locks.waiting
    cdef int at
    pthread_mutex_lock(&locks.mutex)
    if lock.granted:
        for at in range(lock.count):
            lock.windows[at].locked = False
    else:
        while link[0] != lock:
            link = &link[0].next
        link[0] = lock.next
    pthread_mutex_unlock(&locks.mutex)
    for at in range(lock.count):
        window_unreference(lock.windows[at])
    free(lock)
    locks_grant(locked_ep)


cdef int lock_take(Window** windows, int count, const int* stop, Lock** out) noexcept nogil:
    """Blocks until a triggered chain of ours has the lock. ECANCELED if `stop` is set first."""
    cdef Lock* lock = <Lock*>calloc(1, sizeof(Lock))
    cdef int at
    if lock == NULL:
        return fail_memory()
    for at in range(count):
        add_window(lock, windows[at])
    request_lock(lock, NULL)
    while not atomic_get(&lock.granted):
        if futex_wait(&lock.granted, False, now() + STOP_CHECK_INTERVAL) < 0 and atomic_get(stop):
            lock_release(lock, NULL)
            return fail(ECANCELED, "the chain was recalled")
    out[0] = lock
    return 0


cdef int handle_lock(Endpoint* ep) noexcept nogil:
    cdef size_t at
    if ep.target.peer_lock != NULL:
        return protocol_error("a second lock")
    cdef Lock* lock = <Lock*>calloc(1, sizeof(Lock))
    if lock == NULL:
        return fail_memory()
    lock.endpoint, lock.id, ep.target.peer_lock = ep, ep.rx_frame.header.offset, lock
    for at in range(ep.rx_frame.header.ext // sizeof(uint64_t)):
        window = <Window*>window_table_at(&ep.windows.local, (<uint64_t*>ep.rx_frame.ext)[at])
        if window != NULL:
            add_window(lock, window)
    request_lock(lock, ep)
    return -ENOMEM if ep.error else 0


cdef int handle_unlock(Endpoint* ep) noexcept nogil:
    """Also called when the endpoint ends."""
    cdef Lock* lock = ep.target.peer_lock
    if lock != NULL:
        ep.target.peer_lock = NULL
        lock_release(lock, ep)
    return 0


cdef bint announce_locking(Endpoint* ep, Window* window) noexcept nogil:
    """Queues FRAME_LOCKING, which tells the peer that a window has gained or lost its guards."""
    check_locked(ep)
    cdef Op* op = op_enqueue_urgent(ep, FRAME_LOCKING)
    if op != NULL:
        op.offset, op.window = window.info.offset, window_hold(window)
        atomic_add(&ep.target.locking_unseen, 1)
    return op != NULL


cdef int handle_locking_seen(Endpoint* ep) noexcept nogil:
    if not ep.target.locking_unseen:
        return protocol_error("a response to no notice of locking")
    atomic_add(&ep.target.locking_unseen, -1)
    endpoint_changed(ep)
    return 0


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&locks, sizeof(locks))
