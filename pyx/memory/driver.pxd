# What CUDA and OpenCL share: loading a library once, and protecting the program's signal handling.
from posix.signal cimport sigaction_t, sigset_t

from pyx.includes.api cimport SKIFF_MAX_TEXT
from pyx.includes.linux cimport pthread_mutex_t

cdef enum:
    STANDARD_SIGNALS = 32

cdef struct Library:
    void* handle
    const char* missing  # a function that it lacks

cdef struct Driver:
    pthread_mutex_t lock
    unsigned owner  # 1 more than the fork generation that first wanted it
    int started
    int device_count
    char error_text[SKIFF_MAX_TEXT]

cdef struct SignalState:
    sigset_t mask
    sigaction_t actions[STANDARD_SIGNALS]

# `function` is the address of a function pointer.
cdef extern void library_bind(Library* library, void* function, const char* name) noexcept nogil

# Calls `discover` once, with the signal state saved, and from then on returns its result: a number
# of devices, or ENODEV. EBADF in a forked child, since a driver's threads stay with the parent.
cdef extern int driver_start(Driver* driver, const char* name,
                             int (*discover)() noexcept nogil) noexcept nogil

# Threads that start between these two get none of the program's signals, and the handlers that
# LLVM and PoCL install meanwhile are taken out again.
cdef extern void signal_state_save(SignalState* signals) noexcept nogil
cdef extern void signal_state_restore(const SignalState* signals) noexcept nogil
