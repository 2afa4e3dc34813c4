from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Extent, Sorted

cdef enum Key:
    BY_OFFSET
    BY_NAME  # and then by offset
    BY_ID  # the entries are Remotes

cdef extern int sorted_add(Sorted* sorted, Key key, Extent* extent) noexcept nogil
cdef extern void sorted_remove(Sorted* sorted, Key key, const Extent* extent) noexcept nogil
cdef extern void sorted_replace(Sorted* sorted, Key key, Extent* extent) noexcept nogil
cdef extern void sorted_clear(Sorted* sorted) noexcept nogil
cdef extern Extent* sorted_below(const Sorted* sorted, uint64_t offset) noexcept nogil
cdef extern Extent* sorted_from(const Sorted* sorted, Key key, const char* name,
                                uint64_t number) noexcept nogil
cdef extern Extent* sorted_nth(Sorted* sorted, size_t index) noexcept nogil
