"""A copy to or from a mapped window that skips the drafting of a transfer."""
from libc.errno cimport EAGAIN, ENOMEM, ESTALE
from libc.string cimport memmove

from pyx.api cimport (
    SKIFF_AWAITED, SKIFF_READ, SKIFF_READABLE, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITABLE,
    SKIFF_WRITE,
)
from pyx.atomic cimport atomic_get, memory_fence
from pyx.engine.catalog cimport catalog_below
from pyx.engine.endpoint cimport endpoint_error, endpoint_lock, endpoint_try_lock, endpoint_unlock
from pyx.engine.errors cimport fail
from pyx.engine.fork cimport current_generation
from pyx.engine.model cimport INLINE_BUDGET, Remote
from pyx.engine.progress cimport unread_bytes


cdef inline char* place_of(Endpoint* ep, uint64_t id, unsigned access, uint64_t offset,
                           uint64_t length) noexcept nogil:
    """NULL if anything is under way, or unread: that might be the window's end."""
    cdef const Remote* window = <Remote*>catalog_below(&ep.remotes, offset)
    if (window == NULL or window.mapped == NULL or not window.extent.access & access
            or (id and id != window.id) or ep.posted >= ep.queue_depth
            or ep.error or atomic_get(&ep.hangup) or ep.queue.head != NULL
            or ep.in_flight.head != NULL or not ep.instant or unread_bytes(ep) > 0):
        return NULL
    offset -= window.extent.offset
    if offset > window.extent.length or length > window.extent.length - offset:
        return NULL
    return window.mapped + offset


cdef inline void count_mapped(Endpoint* ep, unsigned kind, uint64_t length) noexcept nogil:
    ep.counters.mapped += 1
    if kind == SKIFF_WRITE:
        ep.counters.writes += 1
        ep.counters.bytes_written += length
    else:
        ep.counters.reads += 1
        ep.counters.bytes_read += length


cdef inline bint copy_at_once(Endpoint* ep, uint64_t id, unsigned kind, uint64_t offset,
                              void* local, uint64_t length) noexcept nogil:
    if local == NULL or length > INLINE_BUDGET or kind not in (SKIFF_READ, SKIFF_WRITE):
        return False
    cdef char* place = place_of(ep, id, SKIFF_READABLE if kind == SKIFF_READ else SKIFF_WRITABLE,
                                offset, length)
    if place == NULL:
        return False
    if kind == SKIFF_WRITE:
        memmove(place, local, length)
    else:
        memmove(local, place, length)
    memory_fence()
    count_mapped(ep, kind, length)
    return True


cdef bint shortcut_takes(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Called with the lock. True means that the transfer has ended well."""
    return (ep.instant and not transfer.flags & ~(SKIFF_AWAITED | SKIFF_UNBOUNDED | SKIFF_SILENT)
            and not (transfer.op | transfer.type | transfer.local_type)
            and transfer.local_layout == NULL and transfer.remote_layout == NULL
            and transfer.place == NULL and transfer.call == NULL
            and copy_at_once(ep, transfer.window, transfer.kind, transfer.offset, transfer.local,
                             transfer.length))


cdef public int skiff_try_copy(skiff_endpoint* endpoint, unsigned kind, uint64_t offset,
                               void* local, uint64_t length) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    if ep == NULL or ep.generation != current_generation() or not endpoint_try_lock(ep):
        return -EAGAIN
    cdef bint copied = copy_at_once(ep, 0, kind, offset, local, length)
    endpoint_unlock(ep)
    return 0 if copied else -EAGAIN


cdef int mapped_borrow(skiff_endpoint* endpoint, uint64_t offset, char** place) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = 0
    endpoint_lock(ep)
    cdef const Remote* window = <Remote*>catalog_below(&ep.remotes, offset)
    if ep.error:
        result = endpoint_error(ep)
    elif window == NULL or window.extent.offset != offset:
        result = fail(ESTALE, "it has closed its window")
    elif window.mapped == NULL:
        result = fail(ENOMEM, "a peer's window cannot be mapped; are descriptors or memory short?")
    else:
        place[0] = window.mapped
        return 0
    endpoint_unlock(ep)
    return result


cdef void mapped_return(skiff_endpoint* endpoint, unsigned kind, uint64_t length) noexcept nogil:
    count_mapped(<Endpoint*>endpoint, kind, length)
    endpoint_unlock(<Endpoint*>endpoint)
