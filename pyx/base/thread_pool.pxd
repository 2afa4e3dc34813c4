ctypedef void (*Work)(void* context, int index) noexcept nogil

# Calls work(context, index) on a thread of its own, with every signal blocked. It may take long.
cdef extern int thread_pool_run(Work work, void* context, int index) noexcept nogil
