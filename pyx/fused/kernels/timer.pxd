cdef struct KernelTimer:
    KernelTimer* next
    double started_at
    unsigned long thread

cdef extern void kernel_timer_start(KernelTimer* timer) noexcept nogil
cdef extern void kernel_timer_stop(KernelTimer* timer) noexcept nogil
cdef extern void kernel_timer_restart() noexcept nogil  # this thread's, if it has one
