cdef struct Stopwatch:
    Stopwatch* next
    double started_at

cdef extern void stopwatch_start(Stopwatch* stopwatch) noexcept nogil
cdef extern void stopwatch_stop(Stopwatch* stopwatch) noexcept nogil
cdef extern void stopwatches_after_fork() noexcept nogil
