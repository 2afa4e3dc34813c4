# Our windows on an endpoint. These need the endpoint's lock, unless they say otherwise.
from pyx.engine.core.types cimport Endpoint, Tag, Window

# window_attach holds a window that is in the table, and queues the announcement that
# window_announce later sends.
cdef extern void window_attach(Endpoint* ep, Window* window) noexcept nogil
cdef extern int window_announce(Endpoint* ep, const Window* window, bint more_follow) noexcept nogil

# Records that the link may read a window's pages after its send has returned.
cdef extern void windows_note_exposed(Endpoint* ep) noexcept nogil

# handle_release takes FRAME_RELEASE, and drops that window. windows_clear drops them all.
cdef extern int handle_release(Endpoint* ep) noexcept nogil
cdef extern void windows_clear(Endpoint* ep) noexcept nogil

# A tombstone takes the place of a revoked window, so that its memory can go before the peer's
# release. It refuses the peer's requests. This returns it, or NULL without memory.
cdef extern Window* window_replace(Endpoint* ep, Window* window) noexcept nogil

# Adds a notification, and takes over its tag, which may be NULL.
cdef extern void window_notify(Endpoint* ep, Window* window, Tag* tag) noexcept nogil
