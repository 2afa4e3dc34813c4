from libc.errno cimport errno
from libc.stdint cimport int64_t


cdef extern from "<pthread.h>" nogil:
    """
    extern __thread int call_depth;
    """
    int call_depth  # of this thread; above 1 in a signal handler
    enum:
        PTHREAD_CANCEL_DISABLE
    int pthread_setcancelstate(int state, int* previous)

cdef struct Caller:
    int saved_errno, cancel_state


cdef inline Caller call_enter() noexcept nogil:
    """Starts an exported call. As with a system call, it cannot be cancelled with locks held."""
    cdef Caller caller = Caller(errno, 0)
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state)
    (&call_depth)[0] += 1
    return caller


cdef inline int64_t call_leave(int64_t result, Caller caller) noexcept nogil:
    """Ends an exported call, and turns a negative errno value into -1 and errno."""
    (&call_depth)[0] -= 1
    pthread_setcancelstate(caller.cancel_state, NULL)
    (&errno)[0] = -result if result < 0 else caller.saved_errno
    return -1 if result < 0 else result


# SCIF's errno value for a result that the engine gave on a connected endpoint.
cdef extern int64_t to_scif_error(int64_t result) noexcept nogil
# Whether a wait that the engine ended with this result should go on, as SA_RESTART asks.
cdef extern bint should_restart(int64_t result) noexcept nogil
cdef extern bint is_accessible(const void* memory, size_t length, bint writing) noexcept nogil
