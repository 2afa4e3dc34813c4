from libc.stdint cimport uint32_t

from pyx.group.model cimport Group, Purpose

cdef extern int steward_start(Group* group) noexcept nogil
# The group is closing by now.
cdef extern void steward_stop(Group* group) noexcept nogil
# Starts to open a link, unless that is open or under way. Gives the error of an earlier try.
cdef extern int steward_dial(Group* group, uint32_t rank, Purpose purpose) noexcept nogil
