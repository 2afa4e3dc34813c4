"""A copy to or from a mapped window that skips the drafting of a transfer."""
from libc.errno cimport EAGAIN, ENOMEM, ESTALE
from libc.string cimport memmove

from pyx.base.errors cimport fail
from pyx.base.fork cimport current_generation
from pyx.engine.core.endpoint cimport (
    endpoint_error, endpoint_lock, endpoint_try_lock, endpoint_unlock,
)
from pyx.engine.core.types cimport INLINE_BUDGET, Extent
from pyx.engine.core.validate cimport allows_copy
from pyx.engine.core.window_table cimport catalog_below
from pyx.engine.progress.progress cimport unread_bytes
from pyx.engine.window.overlap cimport overlaps_window
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_NOTIFY, SKIFF_SILENT, SKIFF_UNBOUNDED, SKIFF_WRITE,
)
from pyx.includes.atomic cimport atomic_get, memory_fence
from pyx.includes.likelihood cimport likely, unlikely
from pyx.memory.span cimport Span, contiguous


cdef bint is_bare_copy(const skiff_transfer* transfer) noexcept nogil:
    """A read or a write of contiguous host memory, with nothing more to it than a notification."""
    cdef unsigned allowed = (SKIFF_AWAITED | SKIFF_UNBOUNDED | SKIFF_SILENT
                             | (SKIFF_NOTIFY if transfer.kind == SKIFF_WRITE else 0))
    return likely(not transfer.flags & ~allowed and transfer.local != NULL
                  and not (transfer.op | transfer.type | transfer.local_type)
                  and transfer.local_layout == NULL and transfer.remote_layout == NULL
                  and transfer.place == NULL and transfer.call == NULL)


cdef Remote* window_for_copy(Endpoint* ep, uint64_t id, unsigned kind, uint64_t offset,
                             const void* local, uint64_t length) noexcept nogil:
    """NULL if the copy might be refused, must wait, or must be staged."""
    cdef Span span
    cdef Remote* window = <Remote*>catalog_below(&ep.remotes, offset)
    if unlikely(not allows_copy(<Extent*>window, kind, offset, length) or (id and id != window.id)
                or ep.posted >= ep.queue_depth or ep.error or atomic_get(&ep.hangup)
                or ep.queue.head != NULL or window.needs_lock):
        return NULL
    if unlikely(window.is_ours):
        span = contiguous(local, length)
        return NULL if overlaps_window(window, offset, &span, &span) else window
    return window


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
    if local == NULL or length > INLINE_BUDGET or not ep.instant or ep.in_flight.head != NULL:
        return False
    cdef const Remote* window = window_for_copy(ep, id, kind, offset, local, length)
    # Anything unread might be the window's end.
    if window == NULL or window.mapped == NULL or unread_bytes(ep) > 0:
        return False
    cdef char* place = window.mapped + (offset - window.extent.offset)
    if kind == SKIFF_WRITE:
        memmove(place, local, length)
    else:
        memmove(local, place, length)
    memory_fence()
    count_mapped(ep, kind, length)
    return True


cdef bint shortcut_takes(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil:
    """Called with the lock. True means that the transfer has ended well."""
    return (ep.instant and is_bare_copy(transfer) and not transfer.flags & SKIFF_NOTIFY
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
