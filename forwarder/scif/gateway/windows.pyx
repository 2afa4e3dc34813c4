"""The gateway's shadows of a client's windows, and transfers to and from the card."""
from libc.errno cimport EINVAL, ENOMEM, ENXIO
from libc.string cimport memcpy
from posix.mman cimport munmap

from forwarder.scif.abi cimport SCIF_RMA_SYNC, SCIF_RMA_USECACHE
from forwarder.scif.common.mappings cimport map_unforked
from forwarder.scif.common.shadow cimport (
    Shadow, changes_recv, shadow_find, shadow_free, shadow_merge, shadow_new, shadow_remove,
)
from forwarder.scif.gateway.calls cimport or_errno
from forwarder.scif.gateway.vendor cimport Transfer, vendor
from forwarder.scif.request cimport VADDR, WRITE
from pyx.includes.api cimport (
    skiff_settings, skiff_settings_free, skiff_settings_load, skiff_settings_number,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.linux cimport getpagesize

cdef const uint64_t MAX_WINDOW = 0x400000000000  # 64 TiB

cdef uint64_t limit, used


cdef void limit_shadows() noexcept nogil:
    global limit
    cdef skiff_settings* settings
    if skiff_settings_load(&settings) == 0:
        limit = <uint64_t>skiff_settings_number(settings, "memory_quota")
        skiff_settings_free(settings)


cdef public uint64_t skiff_service_allocated() noexcept nogil:
    return atomic_get(&used)


cdef Shadow* allocate(uint64_t length, int protection) noexcept nogil:
    cdef bint fits = <uint64_t>atomic_add(&used, 2 * length) <= limit or limit == 0
    cdef char* memory = map_unforked(length) if fits else NULL
    cdef Shadow* shadow = shadow_new(memory, length, protection) if memory != NULL else NULL
    if shadow == NULL:
        if memory != NULL:
            munmap(memory, length)
        atomic_add(&used, -2 * length)
    elif not reserve(shadow):
        discard(shadow)
        return NULL
    return shadow


cdef bint reserve(Shadow* shadow) noexcept nogil:
    if skiff_memory_reserve(shadow.memory, shadow.length) < 0:
        return False
    if skiff_memory_reserve(shadow.twin, shadow.length) == 0:
        return True
    skiff_memory_unreserve(shadow.length)
    return False


cdef void discard(Shadow* shadow) noexcept nogil:
    atomic_add(&used, -2 * shadow.length)
    munmap(shadow.memory, shadow.length)
    shadow_free(shadow)


cdef void deallocate(Shadow* shadow) noexcept nogil:
    skiff_memory_unreserve(2 * shadow.length)
    discard(shadow)


cdef int64_t add_shadow(Session* session, const Request* req) noexcept nogil:
    cdef bint whole_pages = req.length > 0 and req.length % getpagesize() == 0
    cdef Shadow* shadow = NULL
    if whole_pages and req.length <= MAX_WINDOW:
        shadow = allocate(req.length, req.op)
    changes_recv(&session.stream, shadow, 0)  # its contents, before the card can read it
    if shadow == NULL:
        return -ENOMEM if whole_pages else -EINVAL
    cdef int64_t offset = -EINVAL if session.stream.broken else or_errno(vendor().add_window(
        session.epd, shadow.memory, req.length, req.remote, req.op, req.flags))
    if offset < 0:
        deallocate(shadow)
    else:
        shadow.offset, shadow.next, session.shadows = offset, session.shadows, shadow
    return offset


cdef void drop_shadows(Session* session, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Shadow* shadow = shadow_remove(&session.shadows, offset, length)
    while shadow != NULL:
        deallocate(shadow)
        shadow = shadow_remove(&session.shadows, offset, length)


cdef int transfer(Session* session, const Request* req, int earlier_error) noexcept nogil:
    # The buffer has no window, which would take the offset that programs expect their own to get.
    cdef int flags = req.flags | SCIF_RMA_SYNC
    if req.options & VADDR:
        return earlier_error or or_errno(
            (vendor().vwriteto if req.opcode == WRITE else vendor().vreadfrom)(
                session.epd, session.buffer, req.length, req.remote, flags | SCIF_RMA_USECACHE))
    cdef Shadow* shadow = shadow_find(session.shadows, req.local, req.length)
    if shadow == NULL:
        return -ENXIO
    cdef uint64_t at = req.local - shadow.offset
    if req.opcode == WRITE:
        shadow_merge(shadow, at, session.buffer, req.length)
    cdef Transfer call = vendor().writeto if req.opcode == WRITE else vendor().readfrom
    cdef int result = earlier_error or or_errno(
        call(session.epd, req.local, req.length, req.remote, flags))
    if result == 0 and req.opcode != WRITE:
        memcpy(session.buffer, shadow.memory + at, req.length)
        memcpy(shadow.twin + at, session.buffer, req.length)
    return result
