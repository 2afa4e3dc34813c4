from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport SortedList, WindowInfo

cdef enum Key:
    BY_OFFSET
    BY_NAME  # and then by offset
    BY_ID  # the entries are Remotes

cdef extern int sorted_add(SortedList* sorted, Key key, WindowInfo* info) noexcept nogil
cdef extern void sorted_remove(SortedList* sorted, Key key, const WindowInfo* info) noexcept nogil
cdef extern void sorted_replace(SortedList* sorted, Key key, WindowInfo* info) noexcept nogil
cdef extern void sorted_clear(SortedList* sorted) noexcept nogil
cdef extern WindowInfo* sorted_below(const SortedList* sorted, uint64_t offset) noexcept nogil
cdef extern WindowInfo* sorted_from(const SortedList* sorted, Key key, const char* name,
                                    uint64_t number) noexcept nogil
cdef extern WindowInfo* sorted_nth(SortedList* sorted, size_t index) noexcept nogil
