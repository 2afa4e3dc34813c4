"""Slurm's short form for a list of hosts."""
from libc.stdio cimport snprintf
from libc.stdlib cimport strtoul
from libc.string cimport strchr, strcspn, strspn

cdef struct Pick:
    unsigned long count, number
    int width


cdef Pick pick_from(const char* bracket, unsigned long index) noexcept nogil:
    """How many numbers "[07,09-11]" has, and the one at that index."""
    cdef Pick pick = Pick(0, 0, 0)
    cdef char* at = <char*>bracket
    cdef unsigned long low, high
    cdef int width
    while at == bracket or at[0] == c',':
        width = strspn(at + 1, "0123456789")
        if not 0 < width < 10:
            break
        low = high = strtoul(at + 1, &at, 10)
        if at[0] == c'-':
            high = min(max(strtoul(at + 1, &at, 10), low), 999999999UL)
        if pick.count <= index <= pick.count + high - low:
            pick.number, pick.width = low + index - pick.count, width
        pick.count += high - low + 1
    return pick


cdef bint nodelist_nth(const char* nodes, unsigned long index, char* host,
                       size_t capacity) noexcept nogil:
    cdef unsigned long count, choices
    cdef size_t length
    while nodes[0]:
        count, length = 1, 0
        while nodes[0] not in (0, c','):
            if nodes[0] == c'[':
                choices = pick_from(nodes, 0).count
                if not 0 < choices * count <= 0xffffffffUL or strchr(nodes, c']') == NULL:
                    return False
                pick = pick_from(nodes, index // count % choices)
                length += snprintf(host + length, capacity - length, "%0*lu", pick.width,
                                   pick.number)
                count, nodes = count * choices, strchr(nodes, c']') + 1
            else:
                length += snprintf(host + length, capacity - length, "%.*s",
                                   <int>strcspn(nodes, ",["), nodes)
                nodes += strcspn(nodes, ",[")
            if length >= capacity:
                return False
        if index < count:
            return length > 0
        index -= count
        nodes += nodes[0] == c','
    return False
