from pyx.api cimport skiff_resources

# A thread that polls for work, and must decide when to sleep instead.
cdef struct Spinner:
    double limit
    double idle_since
    double yielded_at

cdef extern double now() noexcept nogil
cdef extern double deadline_after(double timeout) noexcept nogil
cdef extern int futex_wait(int* word, int expected, double deadline) noexcept nogil
cdef extern void futex_wake(int* word) noexcept nogil
cdef extern void spinner_reset(Spinner* spinner, double limit, double time) noexcept nogil
cdef extern bint spinner_pause(Spinner* spinner, double time) noexcept nogil
cdef extern int core_count() noexcept nogil
cdef extern int thread_start(const char* name, void* (*run)(void*) noexcept nogil,
                             void* argument) noexcept nogil
cdef extern skiff_resources* live() noexcept nogil
