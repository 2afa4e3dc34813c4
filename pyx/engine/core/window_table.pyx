"""A set of windows, sorted by offset and by name."""
from libc.errno cimport ENOMEM
from libc.string cimport strcmp

from pyx.engine.core.sorted_list cimport (
    BY_NAME, BY_OFFSET, sorted_add, sorted_below, sorted_clear, sorted_from, sorted_nth,
    sorted_remove, sorted_replace,
)


cdef int window_table_add(WindowTable* table, WindowInfo* info) noexcept nogil:
    if sorted_add(&table.by_offset, BY_OFFSET, info) < 0:
        return -ENOMEM
    if sorted_add(&table.by_name, BY_NAME, info) < 0:
        sorted_remove(&table.by_offset, BY_OFFSET, info)
        return -ENOMEM
    table.count += 1
    return 0


cdef void window_table_remove(WindowTable* table, const WindowInfo* info) noexcept nogil:
    sorted_remove(&table.by_offset, BY_OFFSET, info)
    sorted_remove(&table.by_name, BY_NAME, info)
    table.count -= 1


cdef void window_table_replace(WindowTable* table, WindowInfo* info) noexcept nogil:
    """Puts `info` in the place of the window with the same offset and name."""
    sorted_replace(&table.by_offset, BY_OFFSET, info)
    sorted_replace(&table.by_name, BY_NAME, info)


cdef void window_table_clear(WindowTable* table) noexcept nogil:
    sorted_clear(&table.by_offset)
    sorted_clear(&table.by_name)
    table.count = 0


cdef WindowInfo* window_table_nth(WindowTable* table, size_t index) noexcept nogil:
    """Counts in order of offset."""
    return sorted_nth(&table.by_offset, index)


cdef WindowInfo* window_table_below(const WindowTable* table, uint64_t offset) noexcept nogil:
    """The last window that starts at or before `offset`."""
    return sorted_below(&table.by_offset, offset)


cdef WindowInfo* window_table_at(const WindowTable* table, uint64_t offset) noexcept nogil:
    cdef WindowInfo* info = window_table_below(table, offset)
    return info if info != NULL and info.offset == offset else NULL


cdef WindowInfo* window_table_overlap(const WindowTable* table, uint64_t offset,
                                      uint64_t length) noexcept nogil:
    """A window that shares an offset with the range. An empty one takes up one offset."""
    cdef WindowInfo* info = window_table_below(table, offset + max(length, 1u) - 1)
    return info if info != NULL and info.offset + max(info.length, 1u) > offset else NULL


cdef WindowInfo* window_table_named(const WindowTable* table, const char* name,
                                    uint64_t from_offset) noexcept nogil:
    """The first with this name from that offset on. Windows that are closing may share a name."""
    cdef WindowInfo* info = sorted_from(&table.by_name, BY_NAME, name, from_offset)
    return info if info != NULL and strcmp(info.name, name) == 0 else NULL
