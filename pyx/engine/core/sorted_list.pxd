# A sorted list of windows. The caller holds its owner's lock, and always passes the same key.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport SortedList, WindowInfo

cdef enum SortKey:
    BY_OFFSET
    BY_NAME  # and then by offset
    BY_ID  # the entries are RemoteWindows

# Changes. The entry to remove or replace must be there.
cdef extern int sorted_add(SortedList* sorted, SortKey key, WindowInfo* info) noexcept nogil
cdef extern void sorted_remove(SortedList* sorted, SortKey key,
                               const WindowInfo* info) noexcept nogil
cdef extern void sorted_replace(SortedList* sorted, SortKey key, WindowInfo* info) noexcept nogil
cdef extern void sorted_clear(SortedList* sorted) noexcept nogil

# Searches. The first two return NULL if there is no such entry.
cdef extern WindowInfo* sorted_below(const SortedList* sorted, uint64_t offset) noexcept nogil
cdef extern WindowInfo* sorted_from(const SortedList* sorted, SortKey key, const char* name,
                                    uint64_t number) noexcept nogil
cdef extern WindowInfo* sorted_nth(SortedList* sorted, size_t index) noexcept nogil
