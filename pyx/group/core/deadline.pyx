"""Waits in short intervals, so as to notice the deadline, a signal or the group's closing."""
from libc.errno cimport EBADF, EINTR, ETIMEDOUT

from pyx.base.errors cimport fail, fail_wait
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.threads cimport futex_wake, now

cdef const double WAIT_INTERVAL = 0.2


cdef double deadline_interval(const Deadline* deadline) noexcept nogil:
    return max(min(deadline.time - now(), WAIT_INTERVAL), 0.0)


cdef bint deadline_retry(const Deadline* deadline, int* result) noexcept nogil:
    group = deadline.group
    if result[0] not in (-ETIMEDOUT, -EINTR):
        return False
    if atomic_get(&group.closing):
        result[0] = fail(EBADF, "the group is closed")
    elif group.interrupted != NULL and group.interrupted(group.context):
        result[0] = fail_wait(-EINTR)
    elif now() >= deadline.time:
        result[0] = fail_wait(-ETIMEDOUT)
    else:
        return True
    return False


cdef void count_event(void* counter, unsigned state) noexcept nogil:
    atomic_add(<int*>counter, 1)
    futex_wake(<int*>counter)
