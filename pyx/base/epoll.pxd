from libc.stdint cimport uint32_t

# An epoll set and the thread that waits on it. Writing to `event_fd` wakes the thread,
# with an event whose pointer is NULL.
cdef struct EpollSet:
    int epoll
    int event_fd

cdef extern int epoll_set_start(EpollSet* epoll_set, const char* name,
                                void* (*run)(void*) noexcept nogil, void* argument) noexcept nogil
cdef extern int epoll_set_add(EpollSet* epoll_set, int descriptor, uint32_t events,
                              void* owner) noexcept nogil
cdef extern void epoll_set_change(EpollSet* epoll_set, int descriptor, uint32_t events,
                                  void* owner) noexcept nogil
cdef extern void epoll_set_remove(EpollSet* epoll_set, int descriptor) noexcept nogil
