"""A set of windows, sorted by offset and by name, and the peer's also by id.

Each order is a list of blocks, none of them empty, so that a change moves little.
"""
from libc.errno cimport ENOMEM
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memmove, strcmp, strlen, strncmp

from pyx.base.errors cimport fail_memory
from pyx.engine.core.types cimport BLOCK_ENTRIES, RemoteWindow, SortedBlock, SortedList

# The keys, which index a table's `lists`.
cdef enum:
    BY_OFFSET
    BY_NAME  # and then by offset
    BY_ID

cdef struct Position:
    size_t block
    size_t entry


cdef inline uint64_t numeric_key(const WindowInfo* info, int key) noexcept nogil:
    return (<const RemoteWindow*>info).id if key == BY_ID else info.offset


cdef inline bint precedes(const WindowInfo* info, int key, const char* name,
                          uint64_t number) noexcept nogil:
    cdef int order = strcmp(info.name, name) if key == BY_NAME else 0
    return order < 0 or (order == 0 and numeric_key(info, key) < number)


cdef inline Position locate(const SortedList* sorted, int key, const char* name,
                            uint64_t number) noexcept nogil:
    """The position after the last entry that precedes the key, in that entry's block. The list must
    not be empty."""
    cdef size_t middle, low = 1, high = sorted.count
    while low < high:
        middle = (low + high) // 2
        if precedes(sorted.blocks[middle].entries[0], key, name, number):
            low = middle + 1
        else:
            high = middle
    cdef Position position = Position(low - 1, 0)
    cdef const SortedBlock* block = sorted.blocks[position.block]
    high = block.count
    while position.entry < high:
        middle = (position.entry + high) // 2
        if precedes(block.entries[middle], key, name, number):
            position.entry = middle + 1
        else:
            high = middle
    return position


cdef Position first_from(const SortedList* sorted, int key, const char* name,
                         uint64_t number) noexcept nogil:
    """The position of the first entry that does not precede the key."""
    cdef Position position = locate(sorted, key, name, number)
    if position.entry == sorted.blocks[position.block].count:
        return Position(position.block + 1, 0)
    return position


cdef SortedBlock* insert_block(SortedList* sorted, size_t at) noexcept nogil:
    cdef void* larger = realloc(sorted.blocks, (sorted.count + 1) * sizeof(SortedBlock*))
    if larger == NULL:
        return NULL
    sorted.blocks = <SortedBlock**>larger
    cdef SortedBlock* block = <SortedBlock*>malloc(sizeof(SortedBlock))
    if block != NULL:
        memmove(sorted.blocks + at + 1, sorted.blocks + at,
                (sorted.count - at) * sizeof(SortedBlock*))
        sorted.blocks[at], block.count = block, 0
        sorted.count += 1
        sorted.cursor = sorted.before_cursor = 0
    return block


cdef bint split_block(SortedList* sorted, size_t at) noexcept nogil:
    cdef SortedBlock* lower = sorted.blocks[at]
    cdef SortedBlock* upper = insert_block(sorted, at + 1)
    if upper != NULL:
        lower.count = upper.count = BLOCK_ENTRIES // 2
        memcpy(upper.entries, &lower.entries[lower.count], upper.count * sizeof(WindowInfo*))
    return upper != NULL


cdef int sorted_add(SortedList* sorted, int key, WindowInfo* info) noexcept nogil:
    if sorted.count == 0 and insert_block(sorted, 0) == NULL:
        return fail_memory()
    cdef Position at = locate(sorted, key, info.name, numeric_key(info, key))
    cdef SortedBlock* block = sorted.blocks[at.block]
    if block.count == BLOCK_ENTRIES:
        return sorted_add(sorted, key, info) if split_block(sorted, at.block) else fail_memory()
    memmove(&block.entries[at.entry + 1], &block.entries[at.entry],
            (block.count - at.entry) * sizeof(WindowInfo*))
    block.entries[at.entry] = info
    block.count += 1
    sorted.before_cursor += at.block < sorted.cursor
    return 0


cdef void sorted_remove(SortedList* sorted, int key, const WindowInfo* info) noexcept nogil:
    cdef Position at = first_from(sorted, key, info.name, numeric_key(info, key))
    cdef SortedBlock* block = sorted.blocks[at.block]
    block.count -= 1
    memmove(&block.entries[at.entry], &block.entries[at.entry + 1],
            (block.count - at.entry) * sizeof(WindowInfo*))
    sorted.before_cursor -= at.block < sorted.cursor
    if block.count == 0:
        free(block)
        sorted.count -= 1
        memmove(sorted.blocks + at.block, sorted.blocks + at.block + 1,
                (sorted.count - at.block) * sizeof(SortedBlock*))
        sorted.cursor = sorted.before_cursor = 0


cdef WindowInfo* sorted_from(const WindowTable* table, int key, const char* name,
                             uint64_t number) noexcept nogil:
    """The first entry that does not precede the key, or NULL."""
    cdef const SortedList* sorted = &table.lists[key]
    if sorted.count == 0:
        return NULL
    cdef Position at = first_from(sorted, key, name, number)
    return sorted.blocks[at.block].entries[at.entry] if at.block < sorted.count else NULL


cdef inline int key_count(const WindowTable* table) noexcept nogil:
    return 3 if table.is_remote else 2


cdef int window_table_add(WindowTable* table, WindowInfo* info) noexcept nogil:
    cdef int key, added
    for key in range(key_count(table)):
        if sorted_add(&table.lists[key], key, info) < 0:
            for added in range(key):
                sorted_remove(&table.lists[added], added, info)
            return -ENOMEM
    table.count += 1
    return 0


cdef void window_table_remove(WindowTable* table, const WindowInfo* info) noexcept nogil:
    cdef int key
    for key in range(key_count(table)):
        sorted_remove(&table.lists[key], key, info)
    table.count -= 1


cdef void window_table_replace(WindowTable* table, WindowInfo* info) noexcept nogil:
    """Puts `info` in the place of the window with the same keys."""
    cdef Position at
    cdef int key
    for key in range(key_count(table)):
        at = first_from(&table.lists[key], key, info.name, numeric_key(info, key))
        table.lists[key].blocks[at.block].entries[at.entry] = info


cdef void window_table_clear(WindowTable* table) noexcept nogil:
    cdef size_t key, at
    for key in range(<size_t>key_count(table)):
        for at in range(table.lists[key].count):
            free(table.lists[key].blocks[at])
        free(table.lists[key].blocks)
        table.lists[key] = SortedList(NULL, 0, 0, 0)
    table.count = 0


cdef WindowInfo* window_table_nth(WindowTable* table, size_t index) noexcept nogil:
    """Counts in order of offset. The cursor makes a walk in that order cheap."""
    cdef SortedList* sorted = &table.lists[<int>BY_OFFSET]
    while index < sorted.before_cursor:
        sorted.cursor -= 1
        sorted.before_cursor -= sorted.blocks[sorted.cursor].count
    while index >= sorted.before_cursor + sorted.blocks[sorted.cursor].count:
        sorted.before_cursor += sorted.blocks[sorted.cursor].count
        sorted.cursor += 1
    return sorted.blocks[sorted.cursor].entries[index - sorted.before_cursor]


cdef WindowInfo* window_table_below(const WindowTable* table, uint64_t offset) noexcept nogil:
    """The last window that starts at or before `offset`."""
    cdef const SortedList* sorted = &table.lists[<int>BY_OFFSET]
    if sorted.count == 0:
        return NULL
    cdef Position at = locate(sorted, BY_OFFSET, NULL, offset + 1)
    return sorted.blocks[at.block].entries[at.entry - 1] if at.entry > 0 else NULL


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
    cdef WindowInfo* info = sorted_from(table, BY_NAME, name, from_offset)
    return info if info != NULL and strcmp(info.name, name) == 0 else NULL


cdef WindowInfo* window_table_prefixed(const WindowTable* table, const char* prefix) noexcept nogil:
    cdef WindowInfo* info = sorted_from(table, BY_NAME, prefix, 0)
    return info if info != NULL and strncmp(info.name, prefix, strlen(prefix)) == 0 else NULL


cdef WindowInfo* window_table_with_id(const WindowTable* table, uint64_t id) noexcept nogil:
    cdef WindowInfo* info = sorted_from(table, BY_ID, NULL, id)
    return info if info != NULL and numeric_key(info, BY_ID) == id else NULL
