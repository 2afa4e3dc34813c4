from libc.errno cimport errno
from libc.stdint cimport int64_t


cdef extern from "<pthread.h>" nogil:
    """
    extern __thread int calls_under_way;
    """
    int calls_under_way  # more than one in a signal handler
    enum:
        PTHREAD_CANCEL_DISABLE
    int pthread_setcancelstate(int state, int* previous)

cdef struct Caller:
    int saved_errno, cancel_state


cdef inline Caller commence() noexcept nogil:
    """Like a system call, a call of ours is not cancelled with its locks held."""
    cdef Caller caller = Caller(errno, 0)
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state)
    (&calls_under_way)[0] += 1
    return caller


cdef inline int64_t conclude(int64_t result, Caller caller) noexcept nogil:
    """Inside the library a failure is a negative errno value. This gives it SCIF's form."""
    (&calls_under_way)[0] -= 1
    pthread_setcancelstate(caller.cancel_state, NULL)
    (&errno)[0] = -result if result < 0 else caller.saved_errno
    return -1 if result < 0 else result


# SCIF's name for a result of the engine's on a connected endpoint.
cdef extern int64_t translate(int64_t result) noexcept nogil
# Whether a wait that the engine ended with this result should go on, as SA_RESTART asks.
cdef extern bint restarts(int64_t result) noexcept nogil
cdef extern bint accessible(const void* memory, size_t length, bint writing) noexcept nogil
