from libc.stdint cimport uint32_t, uint64_t

from pyx.group.core.types cimport ControlKind, Group

# Makes the collectives after the first `calls` fail here, and from rank 0 everywhere.
cdef extern void abort_apply(Group* group, ControlKind kind, uint64_t calls,
                             const char* reason) noexcept nogil
# Asks rank 0 to abort the group, and returns once it has here, for this reason or an earlier one.
cdef extern void abort_request(Group* group, const char* reason) noexcept nogil
# ECONNRESET if the next collective cannot succeed.
cdef extern int abort_check(Group* group) noexcept nogil
# An error if the group is NULL, closed, or inherited through a fork.
cdef extern int group_check(const Group* group) noexcept nogil
cdef extern void group_changed(Group* group) noexcept nogil
# Says that the rank is lost, and adds the last error. `text` has room for CONTROL_TEXT bytes.
cdef extern void describe_loss(uint32_t rank, char* text) noexcept nogil
