from libc.stdint cimport uint64_t

from pyx.includes.linux cimport pthread_mutex_t


cdef struct Readiness:
    uint64_t inode  # of the epd
    int first_epd   # the epd's number when it was opened
    int control     # the other end of the pair
    int events      # the poll events that are true
    int shown       # those that the epd shows, which may include stale ones
    int sleepers
    bint epd_closed
    pthread_mutex_t lock


# Returns the epd, with no event showing.
cdef extern int readiness_open(Readiness* readiness) noexcept nogil
# Sets the true events. Calls must not overlap. POLLHUP is final.
cdef extern void readiness_set(Readiness* readiness, int events) noexcept nogil
# Clears from the epd the events that are no longer true.
cdef extern void readiness_clear_stale(Readiness* readiness, int epd) noexcept nogil
# Waits for one of the events, or for POLLHUP. EINTR, ETIMEDOUT.
cdef extern int readiness_wait(Readiness* readiness, int events, double timeout) noexcept nogil
# Whether every process has closed every duplicate of the epd.
cdef extern bint readiness_epd_closed(Readiness* readiness) noexcept nogil
# 0 if the descriptor is no socket.
cdef extern uint64_t socket_inode(int descriptor) noexcept nogil
