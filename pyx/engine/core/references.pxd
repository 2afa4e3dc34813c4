from libc.stdint cimport int64_t

from pyx.engine.core.types cimport Endpoint, Listener, Releases, RemoteWindow, Window

cdef extern void endpoint_drop(Endpoint* ep) noexcept nogil
cdef extern void window_drop(Window* window) noexcept nogil
cdef extern void window_unreference(Window* window) noexcept nogil
cdef extern Endpoint* endpoint_hold(Endpoint* ep) noexcept nogil
cdef extern int window_check(const Window* window) noexcept nogil
cdef extern int listener_check(const Listener* listener) noexcept nogil
cdef extern Window* window_hold(Window* window) noexcept nogil
cdef extern void window_set_endpoint(Window* window, Endpoint* ep) noexcept nogil
cdef extern void window_set_listener(Window* window, Listener* listener) noexcept nogil
cdef extern void releases_postpone(Releases* releases, int64_t due) noexcept nogil
cdef extern void listener_drop(Listener* listener) noexcept nogil
cdef extern Listener* listener_hold(Listener* listener) noexcept nogil
cdef extern void remote_free(Endpoint* ep, RemoteWindow* remote) noexcept nogil
cdef extern bint endpoint_hold_unless_freed(Endpoint* ep) noexcept nogil
