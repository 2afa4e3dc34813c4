from pyx.group.core.types cimport Deadline

# The timeout for one interval of a wait.
cdef extern double deadline_interval(const Deadline* deadline) noexcept nogil
# Whether to try again after an interval. If not, `result` is final, and a failure has its text.
cdef extern bint deadline_retry(const Deadline* deadline, int* result) noexcept nogil
# Increments a futex and wakes its waiters. It can be the callback of a watcher.
cdef extern void count_event(void* counter, unsigned state) noexcept nogil
