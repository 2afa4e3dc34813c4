# Branch hints, which Cython defines. After a system call the branch predictor is mostly cold, so
# each taken branch is mispredicted. A small transfer's code should therefore run straight through.
cdef extern from * nogil:
    bint likely(bint condition)
    bint unlikely(bint condition)
