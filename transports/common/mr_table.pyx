"""The memory regions that a link has registered, in a tree ordered by address."""
from libc.stdlib cimport free, malloc

from pyx.includes.tree cimport tdelete, tfind, tsearch
from transports.common.host cimport fail_memory


cdef int compare_start(const void* left, const void* right) noexcept nogil:
    cdef const Registration* one = <const Registration*>left
    cdef const Registration* other = <const Registration*>right
    if one.start != other.start:
        return -1 if one.start < other.start else 1
    return (one.region > other.region) - (one.region < other.region)


cdef int compare_contained(const void* left, const void* right) noexcept nogil:
    cdef const Registration* part = <const Registration*>left
    cdef const Registration* whole = <const Registration*>right
    if part.start < whole.start:
        return -1
    return part.start + part.length > whole.start + whole.length


cdef int mr_table_add(void** mr_table, const skiff_region* region, void* handle) noexcept nogil:
    cdef Registration* entry = <Registration*>malloc(sizeof(Registration))
    if entry != NULL:
        entry[0] = Registration(<char*>region.memory, region.length, region, handle)
        if tsearch(entry, mr_table, compare_start) != NULL:
            return 0
    free(entry)
    return fail_memory()


cdef void* remove_entry(void** mr_table, Registration* entry) noexcept nogil:
    cdef void* handle = entry.handle
    tdelete(entry, mr_table, compare_start)
    free(entry)
    return handle


cdef void* mr_table_remove(void** mr_table, const skiff_region* region) noexcept nogil:
    cdef Registration key = Registration(<char*>region.memory, 0, region, NULL)
    cdef Registration** node = <Registration**>tfind(&key, mr_table, compare_start)
    return remove_entry(mr_table, node[0]) if node != NULL else NULL


cdef const Registration* mr_table_find(void** mr_table, const void* start,
                                       uint64_t length) noexcept nogil:
    cdef Registration key = Registration(<char*>start, length, NULL, NULL)
    cdef Registration** node = <Registration**>tfind(&key, mr_table, compare_contained)
    return node[0] if node != NULL else NULL


cdef void mr_table_clear(void** mr_table, Deregister deregister, void* link) noexcept nogil:
    while mr_table[0] != NULL:
        deregister(link, remove_entry(mr_table, (<Registration**>mr_table[0])[0]))
