"""Makes our calls act like system calls: errno values, SA_RESTART and checks of buffers."""
from libc.errno cimport (
    EBADF, ECONNABORTED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINTR, ENODEV, ENXIO, EPROTO, ESTALE,
)
from libc.signal cimport SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP
from libc.stdint cimport uintptr_t
from posix.mman cimport MS_ASYNC, madvise, msync
from posix.signal cimport sigaction, sigaction_t

from pyx.includes.linux cimport MADV_POPULATE_READ, MADV_POPULATE_WRITE, getpagesize


cdef extern from "<signal.h>" nogil:
    """
    __thread int call_depth;
    """
    enum:
        NSIG, SA_RESETHAND, SA_RESTART

cdef enum:
    PROBED_PAGES = 16


cdef int64_t to_scif_error(int64_t result) noexcept nogil:
    if result == -EBADF:  # another thread closed the endpoint during the call
        return -EINTR
    if result == -EHOSTDOWN or result == -EHOSTUNREACH:
        return -ENODEV
    if result == -ECONNABORTED or result == -EPROTO:
        return -ECONNRESET
    return -ENXIO if result == -ESTALE else result


cdef bint should_restart(int64_t result) noexcept nogil:
    # Which signal came is unknown, so every handler that it might have run must agree.
    cdef sigaction_t action
    cdef bint any_handler = False
    cdef int number
    if result != -EINTR:
        return False
    for number in range(1, NSIG):
        if number in (SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP):
            continue
        if sigaction(number, NULL, &action) < 0 or <void*>action.sa_handler == <void*>SIG_IGN:
            continue
        if <void*>action.sa_handler != <void*>SIG_DFL or action.sa_flags & SA_RESETHAND:
            if not action.sa_flags & SA_RESTART:
                return False
            any_handler = True
    return any_handler


cdef bint is_accessible(const void* memory, size_t length, bint writing) noexcept nogil:
    cdef uintptr_t page = getpagesize()
    cdef uintptr_t start = <uintptr_t>memory & ~(page - 1), end = <uintptr_t>memory + length
    cdef int advice = MADV_POPULATE_WRITE if writing else MADV_POPULATE_READ
    cdef bint usable
    if memory == NULL or end < <uintptr_t>memory:
        return False
    if end - start <= PROBED_PAGES * page:
        usable = madvise(<void*>start, end - start, advice) == 0
    elif msync(<void*>start, end - start, MS_ASYNC) < 0:
        return False
    else:  # it has no hole, and visiting every page would slow a large transfer
        usable = (madvise(<void*>start, 1, advice) == 0
                  and madvise(<void*>((end - 1) & ~(page - 1)), 1, advice) == 0)
    # Before Linux 5.14 the advice is unknown, and is refused even for no bytes.
    return usable or madvise(<void*>start, 0, advice) < 0
