from libc.stdint cimport uint32_t

from pyx.group.model cimport CancelCheck, Group, Purpose
from pyx.includes.api cimport skiff_endpoint

cdef extern int group_check(const Group* group) noexcept nogil
# Opens the link at its first use.
cdef extern int link_to(const CancelCheck* patience, uint32_t rank, Purpose purpose,
                        skiff_endpoint** link) noexcept nogil
