from pyx.engine.core.types cimport Endpoint, Window

# With the endpoint locked.
cdef extern void windows_clear(Endpoint* ep) noexcept nogil
cdef extern int window_announce(Endpoint* ep, const Window* window) noexcept nogil
cdef extern void window_notify(Endpoint* ep, Window* window) noexcept nogil
cdef extern int handle_notify(Endpoint* ep) noexcept nogil
cdef extern int handle_release(Endpoint* ep) noexcept nogil
cdef extern bint notification_try(Window* window) noexcept nogil
cdef extern int window_add(Endpoint* ep, Window* window) noexcept nogil
cdef extern void windows_note_exposed(Endpoint* ep) noexcept nogil
cdef extern Window* tombstone_for(const Window* window) noexcept nogil
cdef extern void window_replace(Endpoint* ep, Window* window, Window* tombstone) noexcept nogil
