# Our windows on an endpoint. These need the endpoint's lock, unless they say otherwise.
from pyx.engine.core.types cimport Endpoint, Window

# window_add holds the window and queues its announcement, which window_announce later sends.
cdef extern int window_add(Endpoint* ep, Window* window) noexcept nogil
cdef extern int window_announce(Endpoint* ep, const Window* window) noexcept nogil

# Records that the link may read a window's pages after its send has returned.
cdef extern void windows_note_exposed(Endpoint* ep) noexcept nogil

# handle_release takes FRAME_RELEASE, and drops that window. windows_clear drops them all.
cdef extern int handle_release(Endpoint* ep) noexcept nogil
cdef extern void windows_clear(Endpoint* ep) noexcept nogil

# A tombstone takes the place of a revoked window, so that its memory can go before the peer's
# release. It refuses the peer's requests. This returns it, or NULL without memory.
cdef extern Window* window_replace(Endpoint* ep, Window* window) noexcept nogil

# Both add a notification. handle_notify takes FRAME_NOTIFY.
cdef extern void window_notify(Endpoint* ep, Window* window) noexcept nogil
cdef extern int handle_notify(Endpoint* ep) noexcept nogil

# Takes one notification, if there is one. It needs no lock.
cdef extern bint notification_try(Window* window) noexcept nogil
