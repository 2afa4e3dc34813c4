from pyx.engine.core.types cimport Endpoint, Window

cdef extern Window* window_hold(Window* window) noexcept nogil
cdef extern void window_drop(Window* window) noexcept nogil
cdef extern void window_unreference(Window* window) noexcept nogil
cdef extern int window_check(const Window* window) noexcept nogil

# With the endpoint locked.
# EPERM if the peer is another user, with whom CUDA IPC must not be used in either direction.
cdef extern int check_cuda_ipc_peer(Endpoint* ep) noexcept nogil
cdef extern void windows_clear(Endpoint* ep) noexcept nogil
cdef extern int window_grant(Endpoint* ep, Window* window) noexcept nogil
cdef extern int window_announce(Endpoint* ep, const Window* window) noexcept nogil
cdef extern void window_notify(Endpoint* ep, Window* window) noexcept nogil
cdef extern int take_notify(Endpoint* ep) noexcept nogil
cdef extern int take_release(Endpoint* ep) noexcept nogil
