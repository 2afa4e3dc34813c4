from libc.stdint cimport uint32_t

from pyx.group.core.types cimport Deadline, Group, Purpose
from pyx.includes.api cimport skiff_endpoint

cdef extern int connection_thread_start(Group* group) noexcept nogil
# The group is closing by now.
cdef extern void connection_thread_stop(Group* group) noexcept nogil
# Connects at the first use.
cdef extern int group_endpoint(const Deadline* deadline, uint32_t rank, Purpose purpose,
                               skiff_endpoint** endpoint) noexcept nogil
