# The monotonic clock, futexes and threads.
from libc.errno cimport EINTR, ETIMEDOUT, errno
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from posix.signal cimport sigfillset, sigset_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from pyx.includes.linux cimport (
    SIG_SETMASK, SYS_futex, pthread_create, pthread_detach, pthread_setname_np, pthread_sigmask,
    pthread_t, syscall,
)


cdef extern from "<linux/futex.h>" nogil:
    enum:
        FUTEX_WAIT_BITSET_PRIVATE, FUTEX_WAKE_PRIVATE, FUTEX_BITSET_MATCH_ANY


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cdef inline int futex_wait(int* word, int expected, double deadline) noexcept nogil:
    cdef timespec until
    cdef timespec* limit = NULL
    if deadline != INFINITY:
        until.tv_sec = <long>deadline
        until.tv_nsec = <long>((deadline - until.tv_sec) * 1e9)
        limit = &until
    if syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected, limit, NULL,
               FUTEX_BITSET_MATCH_ANY) < 0 and (errno == EINTR or errno == ETIMEDOUT):
        return -errno
    return 0


cdef inline void futex_wake(int* word) noexcept nogil:
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX)


cdef inline void signals_block(sigset_t* previous) noexcept nogil:
    """Blocks every signal. A thread that starts now inherits that, and so takes no signals."""
    cdef sigset_t everything
    sigfillset(&everything)
    pthread_sigmask(SIG_SETMASK, &everything, previous)


cdef inline void signals_restore(const sigset_t* previous) noexcept nogil:
    pthread_sigmask(SIG_SETMASK, previous, NULL)


cdef inline int thread_spawn(const char* name, void* (*run)(void*) noexcept nogil,
                             void* argument) noexcept nogil:
    """Starts a detached thread that takes no signals. A failure is a negative errno value."""
    cdef sigset_t previous
    cdef pthread_t thread
    signals_block(&previous)
    cdef int error = pthread_create(&thread, NULL, run, argument)
    signals_restore(&previous)
    if not error:
        pthread_setname_np(thread, name)
        pthread_detach(thread)
    return -error
