# Needs the control lock.
cdef extern int control_thread_start() noexcept nogil
