"""The epoll set of a background thread."""
from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.base.system cimport thread_start
from pyx.includes.linux cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, EPOLLET, EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL,
    EPOLL_CTL_MOD, epoll_create1, epoll_ctl, epoll_event, eventfd,
)


cdef int control(EpollSet* epoll_set, int action, int descriptor, uint32_t events,
                 void* owner) noexcept nogil:
    cdef epoll_event event
    event.events = events
    event.data.ptr = owner
    return epoll_ctl(epoll_set.epoll, action, descriptor, &event)


cdef int epoll_set_add(EpollSet* epoll_set, int descriptor, uint32_t events,
                       void* owner) noexcept nogil:
    if control(epoll_set, EPOLL_CTL_ADD, descriptor, events, owner) < 0:
        return fail_system("cannot watch a descriptor")
    return 0


cdef void epoll_set_change(EpollSet* epoll_set, int descriptor, uint32_t events,
                           void* owner) noexcept nogil:
    control(epoll_set, EPOLL_CTL_MOD, descriptor, events, owner)


cdef void epoll_set_remove(EpollSet* epoll_set, int descriptor) noexcept nogil:
    # Closing is not enough: a child between fork and exec may hold a duplicate.
    control(epoll_set, EPOLL_CTL_DEL, descriptor, 0, NULL)


cdef int epoll_set_start(EpollSet* epoll_set, const char* name, void* (*run)(void*) noexcept nogil,
                         void* argument) noexcept nogil:
    cdef int result
    epoll_set.epoll = descriptor_track(epoll_create1(EPOLL_CLOEXEC))
    epoll_set.event_fd = descriptor_track(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    if epoll_set.epoll < 0 or epoll_set.event_fd < 0:
        result = fail_system("cannot make descriptors for a background thread")
    else:
        # Edge-triggered, so that nobody has to read it.
        result = (epoll_set_add(epoll_set, epoll_set.event_fd, EPOLLIN | EPOLLET, NULL)
                  or thread_start(name, run, argument))
    if result < 0:
        descriptor_close(epoll_set.epoll)
        descriptor_close(epoll_set.event_fd)
    return result
