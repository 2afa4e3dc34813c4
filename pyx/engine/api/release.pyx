"""Waits until no peer can reach the windows that are being closed."""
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

cdef const double LOOK_TIME = 0.05  # between looks at all the peers, which keep them probed


cdef Releases* releases_of(Subject subject) noexcept nogil:
    if subject.window != NULL:
        return &subject.window.releases
    return &subject.listener.releases if subject.listener != NULL else &subject.endpoint.releases


cdef void release_expect(Endpoint* ep) noexcept nogil:
    """The endpoint has ended, and cannot be probed. Its peer gets peer_timeout to let go."""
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


cdef bint holds(const Endpoint* ep, const Window* window) noexcept nogil:
    """With no window: whether it holds any of its listener's."""
    if window == NULL:
        return ep.windows.listener_count > 0
    return window_table_at(&ep.windows.local, window.info.offset) == &window.info


cdef bint has_let_go(Endpoint* ep, void* window) noexcept nogil:
    return ep.error or not holds(ep, <Window*>window)


cdef Endpoint* first_peer(Subject subject) noexcept nogil:
    """The listener stays locked until next_peer has given NULL."""
    if subject.listener == NULL:
        return subject.endpoint
    listener_lock(subject.listener)
    return unlock_at_end(subject.listener, subject.listener.first)


cdef Endpoint* next_peer(Subject subject, const Endpoint* ep) noexcept nogil:
    return unlock_at_end(subject.listener, ep.conn.next) if subject.listener != NULL else NULL


cdef Endpoint* unlock_at_end(Listener* listener, Endpoint* ep) noexcept nogil:
    if ep == NULL:
        listener_unlock(listener)
    return ep


cdef Endpoint* find_holder(Subject subject) noexcept nogil:
    """A live endpoint whose peer has not let go, held for the caller. The others are probed too,
    so that several frozen ones take no longer than one."""
    cdef Endpoint* holder = NULL
    cdef Endpoint* ep = first_peer(subject)
    while ep != NULL:
        endpoint_lock(ep)
        if not has_let_go(ep, subject.window):
            if holder == NULL:
                holder = endpoint_hold(ep)
            else:
                request_probe(ep)
        endpoint_unlock(ep)
        ep = next_peer(subject, ep)
    return holder


cdef void revoke(Subject subject) noexcept nogil:
    cdef Window* window
    cdef size_t at
    cdef Endpoint* ep = first_peer(subject)
    while ep != NULL:
        endpoint_lock(ep)
        if subject.window != NULL and holds(ep, subject.window):
            serve_revoke(ep, subject.window)
        elif subject.window == NULL and subject.listener != NULL:
            for at in range(ep.windows.local.count):
                window = <Window*>window_table_nth(&ep.windows.local, at)
                if window.listener != NULL:
                    serve_revoke(ep, window)
        endpoint_unlock(ep)
        ep = next_peer(subject, ep)


cdef int release_check(Subject subject) noexcept nogil:
    if atomic_get(&releases_of(subject).pending) == 0:
        return 0
    return fail(ETIMEDOUT, "a peer has not let go of %s, and may still read or write it. The "
                "memory is held until it does or dies; close again before you reuse the memory",
                <const char*>"the window" if subject.window != NULL else <const char*>"a window")


cdef int release_await(Subject subject, Closing* closing, double deadline) noexcept nogil:
    """One step. The windows have been withdrawn, or their endpoint has ended."""
    cdef Releases* releases = releases_of(subject)
    cdef int count = atomic_get(&releases.pending)
    cdef Endpoint* holder
    cdef double limit, until
    cdef int result
    while count > 0:
        holder, limit = find_holder(subject), deadline
        if holder == NULL and deadline == INFINITY:
            limit = max(closing.since + CLOSE_GRACE, atomic_get(&releases.due) / 1000.0)
        until = min(limit, closing.pause, now() + LOOK_TIME)
        if holder == NULL:
            result = futex_wait(&releases.pending, count, until)
        else:
            endpoint_lock(holder)
            result = wait_until(holder, has_let_go, subject.window, until)
            endpoint_unlock(holder)
            endpoint_drop(holder)
            closing.since = now()
        count = atomic_get(&releases.pending)
        if count > 0 and now() >= limit:
            revoke(subject)
            return release_check(subject)
        if count > 0 and (result == -EINTR or now() >= closing.pause):
            return CLOSING_INTERRUPTED if result == -EINTR else CLOSING_PAUSED
    return 0
