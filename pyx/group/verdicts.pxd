from libc.stdint cimport uint32_t, uint64_t

from pyx.group.model cimport Group, WordKind

# Makes the collectives after the first `calls` fail here, and from rank 0 everywhere.
cdef extern void verdict_adopt(Group* group, WordKind kind, uint64_t calls,
                               const char* reason) noexcept nogil
# Asks rank 0 to end the group, and returns once it has ended here, for this reason or an earlier.
cdef extern void verdict_seek(Group* group, const char* reason) noexcept nogil
# ECONNRESET if the next collective cannot succeed.
cdef extern int verdict_check(Group* group) noexcept nogil
cdef extern void announce_change(Group* group) noexcept nogil
# The last error, as the fate of that rank. `text` has room for WORD_TEXT bytes.
cdef extern void describe_loss(uint32_t rank, char* text) noexcept nogil
