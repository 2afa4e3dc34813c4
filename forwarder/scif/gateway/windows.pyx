"""The shadows that stand in for a client's windows, and transfers to and from the card."""
from libc.errno cimport EINVAL, ENOMEM, ENXIO
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from posix.mman cimport munmap

from forwarder.scif.abi cimport SCIF_RMA_SYNC, SCIF_RMA_USECACHE
from forwarder.scif.common.mappings cimport map_unforked
from forwarder.scif.common.shadow cimport (
    Shadow, changes_take, shadow_around, shadow_free, shadow_merge, shadow_new, shadow_unlist,
)
from forwarder.scif.gateway.calls cimport outcome
from forwarder.scif.gateway.vendor cimport vendor
from forwarder.scif.request cimport PLAIN, WRITE
from pyx.includes.api cimport (
    skiff_settings, skiff_settings_free, skiff_settings_load, skiff_settings_number,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.linux cimport getpagesize

cdef const uint64_t LONGEST_WINDOW = 0x400000000000  # 64 TiB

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
    cdef char* memory = NULL
    cdef Shadow* shadow = NULL
    if <uint64_t>atomic_add(&used, 2 * length) <= limit or limit == 0:
        memory = map_unforked(length)
    if memory != NULL:
        shadow = shadow_new(memory, length, protection)
        if shadow == NULL:
            munmap(memory, length)
    if shadow == NULL:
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


cdef int64_t add_shadow(Session* session, const Order* order) noexcept nogil:
    cdef bint whole_pages = order.length > 0 and order.length % getpagesize() == 0
    cdef Shadow* shadow = NULL
    if whole_pages and order.length <= LONGEST_WINDOW:
        shadow = allocate(order.length, order.op)
    changes_take(&session.wire, shadow, 0)  # its contents, before the card can look
    if shadow == NULL:
        return -ENOMEM if whole_pages else -EINVAL
    cdef int64_t offset = -EINVAL if session.wire.broken else outcome(vendor().add_window(
        session.epd, shadow.memory, order.length, order.remote, order.op, order.flags))
    if offset < 0:
        deallocate(shadow)
    else:
        shadow.offset, shadow.next, session.shadows = offset, session.shadows, shadow
    return offset


cdef void drop_shadows(Session* session, uint64_t offset, uint64_t length) noexcept nogil:
    cdef Shadow* shadow = shadow_unlist(&session.shadows, offset, length)
    while shadow != NULL:
        deallocate(shadow)
        shadow = shadow_unlist(&session.shadows, offset, length)


cdef int transfer(Session* session, const Order* order, int refusal) noexcept nogil:
    # The stage has no window, which would take the offset that programs expect their own to get.
    cdef int flags = order.flags | SCIF_RMA_SYNC
    if order.traits & PLAIN:
        return refusal or outcome(
            (vendor().vwriteto if order.verb == WRITE else vendor().vreadfrom)(
                session.epd, session.stage, order.length, order.remote, flags | SCIF_RMA_USECACHE))
    cdef Shadow* shadow = shadow_around(session.shadows, order.local, order.length)
    if shadow == NULL:
        return -ENXIO
    cdef uint64_t at = order.local - shadow.offset
    if order.verb == WRITE:
        shadow_merge(shadow, at, session.stage, order.length)
    cdef int result = refusal or outcome(
        (vendor().writeto if order.verb == WRITE else vendor().readfrom)(
            session.epd, order.local, order.length, order.remote, flags))
    if result == 0 and order.verb != WRITE:
        memcpy(session.stage, shadow.memory + at, order.length)
        memcpy(shadow.twin + at, session.stage, order.length)
    return result
