"""Waits until no peer can reach the windows that are being closed.

A peer releases a window by responding to its deregistration, or by hanging up.
"""
from libc.errno cimport EHOSTDOWN, EINTR, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from pyx.base.errors cimport fail
from pyx.base.settings.store cimport setting_number
from pyx.engine.core.endpoint cimport CLOSE_GRACE
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold, releases_postpone
from pyx.engine.core.types cimport Releases
from pyx.engine.core.wakeup cimport request_probe
from pyx.engine.core.window_table cimport window_table_at, window_table_nth
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.target.serve cimport serve_revoke
from pyx.includes.atomic cimport atomic_get
from pyx.includes.closing_api cimport CLOSING_INTERRUPTED, CLOSING_PAUSED
from pyx.includes.threads cimport futex_wait, now

cdef const double CHECK_INTERVAL = 0.05  # each check also keeps the peers probed


cdef Releases* releases_of(ReleaseScope scope) noexcept nogil:
    if scope.window != NULL:
        return &scope.window.releases
    return &scope.listener.releases if scope.listener != NULL else &scope.endpoint.releases


cdef bint holds(const Endpoint* ep, const Window* window) noexcept nogil:
    """With no window: whether the endpoint holds any window of its listener."""
    if window == NULL:
        return ep.windows.listener_count > 0
    return window_table_at(&ep.windows.local, window.info.offset) == &window.info


cdef bint has_released(Endpoint* ep, void* window) noexcept nogil:
    return ep.error or not holds(ep, <Window*>window)


cdef Endpoint* unlock_at_end(Listener* listener, Endpoint* ep) noexcept nogil:
    if ep == NULL:
        listener_unlock(listener)
    return ep


cdef Endpoint* first_peer(ReleaseScope scope) noexcept nogil:
    if scope.listener == NULL:
        return scope.endpoint
    listener_lock(scope.listener)
    return unlock_at_end(scope.listener, scope.listener.first)


cdef Endpoint* next_peer(ReleaseScope scope, const Endpoint* ep) noexcept nogil:
    return unlock_at_end(scope.listener, ep.conn.next) if scope.listener != NULL else NULL


cdef Endpoint* find_holder(ReleaseScope scope) noexcept nogil:
    """Returns a reference to an open endpoint whose peer still holds a window, or NULL. It probes
    the other holders too, so that several frozen peers take no longer than one."""
    cdef Endpoint* holder = NULL
    cdef Endpoint* ep = first_peer(scope)
    while ep != NULL:
        endpoint_lock(ep)
        if not has_released(ep, scope.window):
            if holder == NULL:
                holder = endpoint_hold(ep)
            else:
                request_probe(ep)
        endpoint_unlock(ep)
        ep = next_peer(scope, ep)
    return holder


cdef void revoke(ReleaseScope scope) noexcept nogil:
    """Has the target refuse further requests for the windows."""
    cdef Window* window
    cdef size_t at
    cdef Endpoint* ep = first_peer(scope)
    while ep != NULL:
        endpoint_lock(ep)
        if scope.window != NULL and holds(ep, scope.window):
            serve_revoke(ep, scope.window)
        elif scope.window == NULL and scope.listener != NULL:
            for at in range(ep.windows.local.count):
                window = <Window*>window_table_nth(&ep.windows.local, at)
                if window.listener != NULL:
                    serve_revoke(ep, window)
        endpoint_unlock(ep)
        ep = next_peer(scope, ep)


cdef void release_set_deadline(Endpoint* ep) noexcept nogil:
    """An ended endpoint cannot probe its peer, so that gets peer_timeout to release the windows."""
    cdef size_t at
    if atomic_get(&ep.hangup) == EHOSTDOWN:
        return
    cdef int64_t due = <int64_t>(1000 * (now() + setting_number(ep.settings, "peer_timeout")))
    endpoint_lock(ep)
    releases_postpone(&ep.releases, due)
    if ep.windows.listener_count > 0:
        releases_postpone(&ep.conn.listener.releases, due)
    for at in range(ep.windows.local.count):
        releases_postpone(&(<Window*>window_table_nth(&ep.windows.local, at)).releases, due)
    endpoint_unlock(ep)


cdef int release_check(ReleaseScope scope) noexcept nogil:
    """Fails if a peer still holds a window."""
    if atomic_get(&releases_of(scope).pending) == 0:
        return 0
    return fail(ETIMEDOUT, "a peer has not let go of %s, and may still read or write it. The "
                "memory is held until it does or dies; close again before you reuse the memory",
                <const char*>"the window" if scope.window != NULL else <const char*>"a window")


cdef int release_await(ReleaseScope scope, Closing* closing, double deadline) noexcept nogil:
    """A step of a close, after the windows were deregistered or their endpoint ended."""
    cdef Releases* releases = releases_of(scope)
    cdef int count = atomic_get(&releases.pending)
    cdef Endpoint* holder
    cdef double limit, until
    cdef int result
    while count > 0:
        holder, limit = find_holder(scope), deadline
        if holder == NULL and deadline == INFINITY:
            limit = max(closing.since + CLOSE_GRACE, atomic_get(&releases.due) / 1000.0)
        until = min(limit, closing.pause, now() + CHECK_INTERVAL)
        if holder == NULL:
            result = futex_wait(&releases.pending, count, until)
        else:
            endpoint_lock(holder)
            result = wait_until(holder, has_released, scope.window, until)
            endpoint_unlock(holder)
            endpoint_drop(holder)
            closing.since = now()
        count = atomic_get(&releases.pending)
        if count > 0 and now() >= limit:
            revoke(scope)
            return release_check(scope)
        if count > 0 and (result == -EINTR or now() >= closing.pause):
            return CLOSING_INTERRUPTED if result == -EINTR else CLOSING_PAUSED
    return 0
