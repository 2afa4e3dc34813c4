cdef struct Stopwatch:
    Stopwatch* next
    double started_at
    unsigned long thread

cdef extern void stopwatch_start(Stopwatch* stopwatch) noexcept nogil
cdef extern void stopwatch_stop(Stopwatch* stopwatch) noexcept nogil
cdef extern void stopwatch_restart() noexcept nogil  # this thread's, if it has one
