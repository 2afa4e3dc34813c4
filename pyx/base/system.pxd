from pyx.includes.api cimport skiff_resources

cdef extern double deadline_after(double timeout) noexcept nogil
cdef extern void sleep_with_backoff(double waiting_since) noexcept nogil
# The cores that this thread may keep busy: those of its affinity, or fewer under a CPU quota.
cdef extern int core_count() noexcept nogil
cdef extern bint quota_allows_spinning() noexcept nogil
cdef extern int thread_start(const char* name, void* (*run)(void*) noexcept nogil,
                             void* argument) noexcept nogil
cdef extern skiff_resources* live() noexcept nogil
