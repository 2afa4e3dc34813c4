"""A set of windows, sorted by offset and by name."""
from libc.errno cimport ENOMEM
from libc.string cimport strcmp

from pyx.engine.core.sorted_list cimport (
    BY_NAME, BY_OFFSET, sorted_add, sorted_below, sorted_clear, sorted_from, sorted_nth,
    sorted_remove, sorted_replace,
)


cdef int catalog_add(Catalog* catalog, Extent* extent) noexcept nogil:
    if sorted_add(&catalog.by_offset, BY_OFFSET, extent) < 0:
        return -ENOMEM
    if sorted_add(&catalog.by_name, BY_NAME, extent) < 0:
        sorted_remove(&catalog.by_offset, BY_OFFSET, extent)
        return -ENOMEM
    catalog.count += 1
    return 0


cdef void catalog_remove(Catalog* catalog, const Extent* extent) noexcept nogil:
    sorted_remove(&catalog.by_offset, BY_OFFSET, extent)
    sorted_remove(&catalog.by_name, BY_NAME, extent)
    catalog.count -= 1


cdef void catalog_replace(Catalog* catalog, Extent* extent) noexcept nogil:
    """It takes the place of the window with the same offset and name."""
    sorted_replace(&catalog.by_offset, BY_OFFSET, extent)
    sorted_replace(&catalog.by_name, BY_NAME, extent)


cdef void catalog_clear(Catalog* catalog) noexcept nogil:
    sorted_clear(&catalog.by_offset)
    sorted_clear(&catalog.by_name)
    catalog.count = 0


cdef Extent* catalog_nth(Catalog* catalog, size_t index) noexcept nogil:
    """By rising offset."""
    return sorted_nth(&catalog.by_offset, index)


cdef Extent* catalog_below(const Catalog* catalog, uint64_t offset) noexcept nogil:
    """The last window that starts at or before `offset`."""
    return sorted_below(&catalog.by_offset, offset)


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
    cdef Extent* extent = sorted_from(&catalog.by_name, BY_NAME, name, from_offset)
    return extent if extent != NULL and strcmp(extent.name, name) == 0 else NULL
