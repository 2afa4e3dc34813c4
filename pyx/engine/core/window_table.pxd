# A set of windows. The caller holds the lock of the endpoint or listener that has the table.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport WindowInfo, WindowTable

# Changes. The table holds no references.
cdef extern int window_table_add(WindowTable* table, WindowInfo* info) noexcept nogil
cdef extern void window_table_remove(WindowTable* table, const WindowInfo* info) noexcept nogil
cdef extern void window_table_replace(WindowTable* table, WindowInfo* info) noexcept nogil
cdef extern void window_table_clear(WindowTable* table) noexcept nogil

# Searches, which return NULL if there is no such window. window_table_nth needs a valid index.
cdef extern WindowInfo* window_table_nth(WindowTable* table, size_t index) noexcept nogil
cdef extern WindowInfo* window_table_below(const WindowTable* table, uint64_t offset) noexcept nogil
cdef extern WindowInfo* window_table_at(const WindowTable* table, uint64_t offset) noexcept nogil
cdef extern WindowInfo* window_table_overlap(const WindowTable* table, uint64_t offset,
                                             uint64_t length) noexcept nogil
cdef extern WindowInfo* window_table_named(const WindowTable* table, const char* name,
                                           uint64_t from_offset) noexcept nogil
cdef extern WindowInfo* window_table_prefixed(const WindowTable* table,
                                              const char* prefix) noexcept nogil
cdef extern WindowInfo* window_table_with_id(const WindowTable* table, uint64_t id) noexcept nogil
