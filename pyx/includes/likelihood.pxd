# Macros of Cython's own. After a system call the processor has forgotten most of our branches, and
# each that is taken costs a misprediction. So a small transfer's code should run straight through.
cdef extern from * nogil:
    bint likely(bint condition)
    bint unlikely(bint condition)
