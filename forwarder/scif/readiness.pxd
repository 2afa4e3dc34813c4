cdef struct Readiness:
    int shown    # our own duplicate of the epd, safe from the program's close and dup2
    int control  # the other end of the pair
    int events   # the poll events that the epd shows now


# Returns the epd, with no event showing.
cdef extern int readiness_open(Readiness* readiness) noexcept nogil
# Calls must not overlap. POLLHUP is final.
cdef extern void readiness_show(Readiness* readiness, int events) noexcept nogil
cdef extern bint readiness_owns(Readiness* readiness, int epd) noexcept nogil
cdef extern void readiness_close(Readiness* readiness) noexcept nogil
