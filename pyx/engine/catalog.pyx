"""A set of windows, sorted by offset and by name."""
from libc.stdlib cimport free, realloc
from libc.string cimport memmove, strcmp

from pyx.engine.errors cimport fail_memory


cdef size_t count_before(Extent** sorted, size_t count, const char* name,
                         uint64_t offset) noexcept nogil:
    """How many entries come before (name, offset); by offset alone when `name` is NULL."""
    cdef size_t low = 0
    cdef size_t middle
    cdef int order = 0
    while low < count:
        middle = (low + count) // 2
        if name != NULL:
            order = strcmp(sorted[middle].name, name)
        if order < 0 or (order == 0 and sorted[middle].offset < offset):
            low = middle + 1
        else:
            count = middle
    return low


cdef void insert(Extent** sorted, size_t count, const char* name, Extent* extent) noexcept nogil:
    cdef size_t at = count_before(sorted, count, name, extent.offset)
    memmove(sorted + at + 1, sorted + at, (count - at) * sizeof(Extent*))
    sorted[at] = extent


cdef void erase(Extent** sorted, size_t count, const char* name, uint64_t offset) noexcept nogil:
    cdef size_t at = count_before(sorted, count, name, offset)
    memmove(sorted + at, sorted + at + 1, (count - at - 1) * sizeof(Extent*))


cdef bint resize(Extent*** sorted, size_t capacity) noexcept nogil:
    cdef void* larger = realloc(sorted[0], capacity * sizeof(Extent*))
    if larger != NULL:
        sorted[0] = <Extent**>larger
    return larger != NULL


cdef int catalog_add(Catalog* catalog, Extent* extent) noexcept nogil:
    cdef size_t capacity = 2 * catalog.capacity + 4
    if catalog.count == catalog.capacity:
        if not (resize(&catalog.by_offset, capacity) and resize(&catalog.by_name, capacity)):
            return fail_memory()
        catalog.capacity = capacity
    insert(catalog.by_offset, catalog.count, NULL, extent)
    insert(catalog.by_name, catalog.count, extent.name, extent)
    catalog.count += 1
    return 0


cdef void catalog_remove(Catalog* catalog, const Extent* extent) noexcept nogil:
    erase(catalog.by_offset, catalog.count, NULL, extent.offset)
    erase(catalog.by_name, catalog.count, extent.name, extent.offset)
    catalog.count -= 1


cdef void catalog_clear(Catalog* catalog) noexcept nogil:
    free(catalog.by_offset)
    free(catalog.by_name)
    catalog[0] = Catalog(NULL, NULL, 0, 0)


cdef size_t catalog_count_below(const Catalog* catalog, uint64_t offset) noexcept nogil:
    return count_before(catalog.by_offset, catalog.count, NULL, offset)


cdef Extent* catalog_below(const Catalog* catalog, uint64_t offset) noexcept nogil:
    """The last window that starts at or before `offset`."""
    cdef size_t at = catalog_count_below(catalog, offset + 1)
    return catalog.by_offset[at - 1] if at > 0 else NULL


cdef Extent* catalog_at(const Catalog* catalog, uint64_t offset) noexcept nogil:
    cdef Extent* extent = catalog_below(catalog, offset)
    return extent if extent != NULL and extent.offset == offset else NULL


cdef Extent* catalog_overlap(const Catalog* catalog, uint64_t offset,
                             uint64_t length) noexcept nogil:
    """A window that shares an offset with the range. An empty one takes up one offset."""
    cdef Extent* extent = catalog_below(catalog, offset + max(length, 1u) - 1)
    return extent if extent != NULL and extent.offset + max(extent.length, 1u) > offset else NULL


cdef Extent* catalog_named(const Catalog* catalog, const char* name,
                           uint64_t from_offset) noexcept nogil:
    cdef size_t at = count_before(catalog.by_name, catalog.count, name, from_offset)
    if at < catalog.count and strcmp(catalog.by_name[at].name, name) == 0:
        return catalog.by_name[at]
    return NULL
