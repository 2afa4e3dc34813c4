# Reference counts. They are atomic, so only remote_free needs a lock.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, Listener, Releases, RemoteWindow, Window

# A hold returns its argument. The last drop frees the object.
cdef extern Endpoint* endpoint_hold(Endpoint* ep) noexcept nogil
cdef extern bint endpoint_hold_unless_freed(Endpoint* ep) noexcept nogil
cdef extern void endpoint_drop(Endpoint* ep) noexcept nogil
cdef extern Listener* listener_hold(Listener* listener) noexcept nogil
cdef extern void listener_drop(Listener* listener) noexcept nogil

# A hold keeps a window's memory registered. A reference keeps only the Window itself.
cdef extern Window* window_hold(Window* window) noexcept nogil
cdef extern void window_drop(Window* window) noexcept nogil
cdef extern void window_unreference(Window* window) noexcept nogil

# A compound window counts as revoked once any of its members is.
cdef extern void window_revoke(Window* window) noexcept nogil
cdef extern bint window_is_revoked(const Window* window) noexcept nogil
cdef extern uint64_t revocation_count() noexcept nogil

# Give a new window its owner, whose close then waits for the window's release.
cdef extern void window_set_endpoint(Window* window, Endpoint* ep) noexcept nogil
cdef extern void window_set_listener(Window* window, Listener* listener) noexcept nogil

# Moves `releases.due` to `due`, if that is later.
cdef extern void releases_postpone(Releases* releases, int64_t due) noexcept nogil

# Check a handle from the program: not NULL, and not inherited across a fork.
cdef extern int listener_check(const Listener* listener) noexcept nogil
cdef extern int window_check(const Window* window) noexcept nogil

# Unmaps and frees a peer's window, with the endpoint locked.
cdef extern bint remote_close_ipc(RemoteWindow* remote) noexcept nogil
cdef extern void remote_free(Endpoint* ep, RemoteWindow* remote) noexcept nogil
