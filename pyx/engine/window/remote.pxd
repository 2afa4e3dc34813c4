# The peer's windows. The functions that take an endpoint need its lock.
from libc.stdint cimport int64_t, uint64_t

from pyx.engine.core.types cimport Endpoint, RemoteWindow
from pyx.engine.core.wire cimport Announcement

# These take the rx frame of that kind. handle_announce takes over `ext[0]`, and sets it to NULL.
cdef extern int handle_announce(Endpoint* ep, char** ext) noexcept nogil
cdef extern int handle_deregister(Endpoint* ep) noexcept nogil
cdef extern int handle_locking(Endpoint* ep) noexcept nogil

# Finds a transfer's window by id, or by offset if `id` is 0, in which case it may give NULL. It
# does not check the range.
cdef extern int remote_find(Endpoint* ep, uint64_t id, uint64_t offset,
                            RemoteWindow** out) noexcept nogil

# Stops using the transport's put and get for it, with this thread's last error as the reason.
cdef extern void remote_refuse_native(RemoteWindow* remote) noexcept nogil

# Frees them all, before the link closes.
cdef extern void remotes_clear(Endpoint* ep) noexcept nogil


cdef inline const uint64_t* shape_of(const Announcement* announcement) noexcept nogil:
    return <const uint64_t*>(announcement + 1)


cdef inline const int64_t* strides_of(const Announcement* announcement) noexcept nogil:
    return <const int64_t*>(shape_of(announcement) + announcement.ndim)


cdef inline const char* name_of(const Announcement* announcement) noexcept nogil:
    return <const char*>(strides_of(announcement) + announcement.ndim)


cdef inline const char* dtype_of(const Announcement* announcement) noexcept nogil:
    return name_of(announcement) + announcement.name_size
