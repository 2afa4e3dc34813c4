"""The regions that a link has registered with its library, by address."""
from libc.stdlib cimport free, malloc

from pyx.includes.tree cimport tdelete, tfind, tsearch
from transports.common.host cimport fail_memory


cdef int in_order(const void* left, const void* right) noexcept nogil:
    cdef const Registration* one = <const Registration*>left
    cdef const Registration* other = <const Registration*>right
    if one.start != other.start:
        return -1 if one.start < other.start else 1
    return (one.region > other.region) - (one.region < other.region)


cdef int equal_if_inside(const void* left, const void* right) noexcept nogil:
    cdef const Registration* part = <const Registration*>left
    cdef const Registration* whole = <const Registration*>right
    if part.start < whole.start:
        return -1
    return part.start + part.length > whole.start + whole.length


cdef int registry_add(void** registry, const skiff_region* region, void* handle) noexcept nogil:
    cdef Registration* entry = <Registration*>malloc(sizeof(Registration))
    if entry != NULL:
        entry[0] = Registration(<char*>region.memory, region.length, region, handle)
        if tsearch(entry, registry, in_order) != NULL:
            return 0
    free(entry)
    return fail_memory()


cdef void* take_out(void** registry, Registration* entry) noexcept nogil:
    cdef void* handle = entry.handle
    tdelete(entry, registry, in_order)
    free(entry)
    return handle


cdef void* registry_remove(void** registry, const skiff_region* region) noexcept nogil:
    cdef Registration key = Registration(<char*>region.memory, 0, region, NULL)
    cdef Registration** node = <Registration**>tfind(&key, registry, in_order)
    return take_out(registry, node[0]) if node != NULL else NULL


cdef const Registration* registry_around(void** registry, const void* start,
                                         uint64_t length) noexcept nogil:
    cdef Registration key = Registration(<char*>start, length, NULL, NULL)
    cdef Registration** node = <Registration**>tfind(&key, registry, equal_if_inside)
    return node[0] if node != NULL else NULL


cdef void registry_clear(void** registry, Deregister deregister, void* link) noexcept nogil:
    while registry[0] != NULL:
        deregister(link, take_out(registry, (<Registration**>registry[0])[0]))
