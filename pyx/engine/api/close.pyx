"""Closes an endpoint or a window.

A close runs in steps, so that a caller can pause between them. An endpoint is flushed, so that
nothing it has sent is lost, and then disconnected. A window is deregistered from its peers. Both
then wait until each peer has released the memory, which it does by responding to a deregistration
or by hanging up.
"""
from libc.errno cimport EBADF, EHOSTDOWN, EINTR, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.base.errors cimport fail, fail_wait, last_error
from pyx.base.fork cimport current_generation
from pyx.base.settings.store cimport setting_number
from pyx.base.system cimport deadline_after
from pyx.engine.core.endpoint cimport CLOSE_GRACE, endpoint_changed, endpoint_set_error
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock, listener_lock, listener_unlock
from pyx.engine.core.references cimport (
    endpoint_drop, endpoint_hold, releases_postpone, window_unreference,
)
from pyx.engine.core.types cimport ENDPOINT_RELEASED, Releases
from pyx.engine.core.upcalls cimport endpoint_fail
from pyx.engine.core.wakeup cimport request_probe
from pyx.engine.core.window_table cimport window_table_at, window_table_nth
from pyx.engine.initiator.messages cimport mailbox_clear
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.submit.flush cimport check_completions, flush_step
from pyx.engine.target.serve cimport serve_revoke
from pyx.includes.api cimport SKIFF_FOREVER, skiff_endpoint, skiff_window, skiff_window_withdraw_all
from pyx.includes.atomic cimport atomic_get
from pyx.includes.closing_api cimport (
    CLOSING_AWAITS_RELEASE, CLOSING_BEGINS, CLOSING_DISCONNECTS, CLOSING_INTERRUPTED,
    CLOSING_PAUSED,
)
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


cdef Closing closing_within(double timeout) noexcept nogil:
    """The state of a close that has not begun."""
    cdef Closing closing
    memset(&closing, 0, sizeof(closing))
    closing.deadline, closing.pause = deadline_after(timeout), INFINITY
    return closing


cdef int close_in_steps(CloseStep step, void* handle, double timeout) noexcept nogil:
    """Runs a close to its end, through pauses and signals."""
    cdef Closing closing = closing_within(timeout)
    cdef int result = CLOSING_PAUSED
    while result > 0:
        result = step(handle, &closing)
    return result


cdef void endpoint_disconnect(Endpoint* ep) noexcept nogil:
    """Ends the endpoint at once, and discards the messages that it has received."""
    endpoint_lock(ep)
    endpoint_fail(ep, EBADF)
    endpoint_set_error(ep, EBADF)  # requests that failed earlier keep their reason
    mailbox_clear(ep)
    endpoint_changed(ep)
    endpoint_unlock(ep)


cdef int endpoint_await_release(Endpoint* ep, const Closing* closing) noexcept nogil:
    """Waits briefly for the peer to hang up too, so that a close usually leaves nothing behind."""
    cdef double limit = min(closing.deadline, closing.since + CLOSE_GRACE)
    cdef int state = atomic_get(&ep.state)
    while state != ENDPOINT_RELEASED and atomic_get(&ep.hangup) != EHOSTDOWN:
        if futex_wait(&ep.state, state, min(limit, closing.pause)) == -ETIMEDOUT:
            return CLOSING_PAUSED if closing.pause < limit else 0
        state = atomic_get(&ep.state)
    return 0


cdef void disconnect(Endpoint* ep, Closing* closing) noexcept nogil:
    endpoint_disconnect(ep)
    if closing.was_open and ep.ops.silent_error and not closing.result:
        closing.result = -ep.ops.silent_error
        snprintf(closing.reason, sizeof(closing.reason), "a posted transfer did not finish")
    closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()


cdef int await_windows(Endpoint* ep, Closing* closing) noexcept nogil:
    cdef double deadline = closing.deadline
    if closing.implicit:
        return 0
    if not ep.windows.exposed:  # only our own threads can still hold a window
        deadline = max(deadline, closing.since + CLOSE_GRACE)
    return release_await(ReleaseScope(NULL, NULL, ep), closing, deadline)


cdef public int skiff_close_step(skiff_endpoint* endpoint, Closing* closing) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation():
        return 0
    cdef int result = flush_step(ep, closing)
    if closing.stage == CLOSING_DISCONNECTS:
        disconnect(ep, closing)
    result = result or await_windows(ep, closing)
    if result == 0 and closing.was_open:
        result = endpoint_await_release(ep, closing)
    if result > 0 or closing.result == 0:
        return result
    if result < 0:
        return fail(-result, "%s. Also: %s", last_error(), closing.reason)
    return fail(-closing.result, "%s", closing.reason)


cdef public int skiff_shutdown(skiff_endpoint* endpoint, double timeout) noexcept nogil:
    return close_in_steps(<CloseStep>skiff_close_step, endpoint, timeout)


cdef public int skiff_close(skiff_endpoint* endpoint) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result
    if ep == NULL or ep.generation != current_generation():
        return 0
    if atomic_get(&ep.error) == EBADF:
        result = release_check(ReleaseScope(NULL, NULL, ep))
    else:
        result = skiff_shutdown(endpoint, SKIFF_FOREVER)
        endpoint_lock(ep)
        result = result or check_completions(ep)
        endpoint_unlock(ep)
    endpoint_drop(ep)
    return result


cdef public int skiff_window_close_step(skiff_window* handle, Closing* closing) noexcept nogil:
    cdef Window* window = <Window*>handle
    if window == NULL or window.generation != current_generation():
        return 0
    if closing.stage == CLOSING_BEGINS:
        skiff_window_withdraw_all(&handle, 1)
        closing.stage, closing.since = CLOSING_AWAITS_RELEASE, now()
    return release_await(window_scope(window), closing, closing.deadline)


cdef public int skiff_window_withdraw(skiff_window* handle, double timeout) noexcept nogil:
    cdef Closing closing = closing_within(timeout)
    closing.pause, closing.deadline = closing.deadline, INFINITY  # a timeout revokes nothing
    cdef int result = skiff_window_close_step(handle, &closing)
    if result == CLOSING_INTERRUPTED:
        return fail_wait(-EINTR)
    return release_check(window_scope(<Window*>handle)) if result == CLOSING_PAUSED else result


cdef public int skiff_window_shutdown(skiff_window* handle, double timeout) noexcept nogil:
    return close_in_steps(<CloseStep>skiff_window_close_step, handle, timeout)


cdef public int skiff_window_close(skiff_window* handle) noexcept nogil:
    cdef Window* window = <Window*>handle
    if window == NULL or window.generation != current_generation():
        return 0
    cdef bint is_shut_down = (atomic_get(&window.deregistered)
                              or (window.endpoint != NULL
                                  and atomic_get(&window.endpoint.error) == EBADF))
    cdef int result = (release_check(window_scope(window)) if is_shut_down
                       else skiff_window_shutdown(handle, SKIFF_FOREVER))
    window_unreference(window)
    return result
