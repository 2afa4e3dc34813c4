"""Closes a window: tells its peers, and waits until they have let go of it."""
from libc.errno cimport EINTR, ETIMEDOUT

from pyx.api cimport SKIFF_FOREVER, skiff_window
from pyx.atomic cimport atomic_get, atomic_set, atomic_swap
from pyx.engine.bell cimport bell_ring
from pyx.engine.catalog cimport catalog_at, catalog_remove
from pyx.engine.endpoint cimport (
    CLOSE_GRACE, endpoint_drop, endpoint_hold, endpoint_lock, endpoint_unlock,
)
from pyx.engine.errors cimport fail
from pyx.engine.fork cimport current_generation
from pyx.engine.model cimport INLINE_BUDGET, Endpoint, Listener, Op
from pyx.engine.op cimport op_enqueue
from pyx.engine.progress cimport settle, transmit
from pyx.engine.system cimport deadline_after
from pyx.engine.waiting cimport wait_until
from pyx.engine.window cimport window_drop, window_unreference
from pyx.engine.wire cimport FRAME_WITHDRAW
from pyx.linux cimport pthread_mutex_lock, pthread_mutex_unlock
from pyx.threads cimport futex_wait, now


cdef bint is_let_go(Endpoint* ep, void* window) noexcept nogil:
    cdef Window* sought = <Window*>window
    return ep.error or catalog_at(&ep.windows, sought.extent.offset) != &sought.extent


cdef void withdraw_from(Endpoint* ep, Window* window) noexcept nogil:
    cdef Op* withdrawal
    endpoint_lock(ep)
    withdrawal = op_enqueue(ep, FRAME_WITHDRAW) if not is_let_go(ep, window) else NULL
    if withdrawal != NULL:
        withdrawal.offset = window.extent.offset
        transmit(ep, INLINE_BUDGET)
        settle(ep)
    ep.changed = True
    endpoint_unlock(ep)


cdef void window_withdraw(Window* window) noexcept nogil:
    """Tells every peer. For a listener's window, the caller has locked the listener."""
    cdef Listener* listener = window.listener
    cdef Endpoint* ep
    if atomic_swap(&window.withdrawn, True):
        return
    if listener == NULL:
        withdraw_from(window.endpoint, window)
        return
    catalog_remove(&listener.windows, &window.extent)
    ep = listener.first
    while ep != NULL:
        withdraw_from(ep, window)
        ep = ep.next
    bell_ring(&listener.bell)
    window_drop(window)


cdef Endpoint* find_holder(Window* window) noexcept nogil:
    """A live endpoint whose peer has not let go of the window, held for the caller. Looking locks
    each one, so a piece that was being applied has been when this returns NULL."""
    cdef Listener* listener = window.listener
    cdef Endpoint* ep = window.endpoint
    cdef Endpoint* holder = NULL
    if listener != NULL:
        pthread_mutex_lock(&listener.lock)
        ep = listener.first
    while ep != NULL:
        endpoint_lock(ep)
        if holder == NULL and not is_let_go(ep, window):
            holder = endpoint_hold(ep)
        endpoint_unlock(ep)
        ep = ep.next if listener != NULL else NULL
    if listener != NULL:
        pthread_mutex_unlock(&listener.lock)
    return holder


cdef int await_holders(Window* window, double deadline) noexcept nogil:
    cdef int result = 0
    cdef Endpoint* ep
    while result == 0:
        ep = find_holder(window)
        if ep == NULL:
            break
        endpoint_lock(ep)
        result = wait_until(ep, is_let_go, window, deadline)
        endpoint_unlock(ep)
        endpoint_drop(ep)
    return result


cdef void revoke(Window* window) noexcept nogil:
    atomic_set(&window.revoked, True)
    cdef Endpoint* ep = find_holder(window)
    if ep != NULL:
        endpoint_drop(ep)


cdef int window_await_release(Window* window, double deadline) noexcept nogil:
    cdef int result = -EINTR
    while result == -EINTR:
        result = await_holders(window, deadline)
    if result < 0:
        revoke(window)
    # What holds it now is an ended endpoint, whose peer may be frozen for ever.
    deadline = min(deadline, now() + CLOSE_GRACE)
    while not atomic_get(&window.released):
        if futex_wait(&window.released, False, deadline) not in (0, -EINTR):
            return fail(ETIMEDOUT, "a peer has not let go of the window; it is held until then")
    return 0


cdef bint begin_closing(Window* window) noexcept nogil:
    if window == NULL or window.generation != current_generation():
        return False
    if window.listener != NULL:
        pthread_mutex_lock(&window.listener.lock)
    window_withdraw(window)
    if window.listener != NULL:
        pthread_mutex_unlock(&window.listener.lock)
    return True


cdef public int skiff_window_withdraw(skiff_window* handle, double timeout) noexcept nogil:
    cdef Window* window = <Window*>handle
    return await_holders(window, deadline_after(timeout)) if begin_closing(window) else 0


cdef public int skiff_window_shutdown(skiff_window* handle, double timeout) noexcept nogil:
    cdef Window* window = <Window*>handle
    return window_await_release(window, deadline_after(timeout)) if begin_closing(window) else 0


cdef public int skiff_window_close(skiff_window* handle) noexcept nogil:
    cdef Window* window = <Window*>handle
    if window == NULL or window.generation != current_generation():
        return 0
    cdef bint open = not (atomic_get(&window.withdrawn) or atomic_get(&window.released))
    cdef int result = skiff_window_shutdown(handle, SKIFF_FOREVER) if open else 0
    window_unreference(window)
    return result
