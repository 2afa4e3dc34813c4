from libc.stdint cimport uint32_t

# An epoll set with a thread. Writing to `alarm` wakes it, with an event whose pointer is NULL.
cdef struct Poller:
    int epoll
    int alarm

cdef extern int poller_start(Poller* poller, const char* name, void* (*run)(void*) noexcept nogil,
                             void* argument) noexcept nogil
cdef extern int poller_add(Poller* poller, int descriptor, uint32_t events,
                           void* owner) noexcept nogil
cdef extern void poller_change(Poller* poller, int descriptor, uint32_t events,
                               void* owner) noexcept nogil
cdef extern void poller_remove(Poller* poller, int descriptor) noexcept nogil
