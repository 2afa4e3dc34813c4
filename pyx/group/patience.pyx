"""Waits in slices, so that a caller's deadline, its signals and the group's end are all noticed."""
from libc.errno cimport EBADF, EINTR, ETIMEDOUT

from pyx.base.errors cimport fail, fail_wait
from pyx.includes.atomic cimport atomic_get
from pyx.includes.threads cimport now

cdef const double SLICE = 0.2


cdef double slice_of(const CancelCheck* patience) noexcept nogil:
    return max(min(patience.deadline - now(), SLICE), 0.0)


cdef bint goes_on(const CancelCheck* patience, int* result) noexcept nogil:
    group = patience.group
    if result[0] not in (-ETIMEDOUT, -EINTR):
        return False
    if atomic_get(&group.closing):
        result[0] = fail(EBADF, "the group is closed")
    elif group.interrupted != NULL and group.interrupted(group.context):
        result[0] = fail_wait(-EINTR)
    elif now() >= patience.deadline:
        result[0] = fail_wait(-ETIMEDOUT)
    else:
        return True
    return False
