"""The epoll set of a background thread."""
from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_drop, descriptor_keep
from pyx.base.system cimport thread_start
from pyx.includes.linux cimport (
    EFD_CLOEXEC, EFD_NONBLOCK, EPOLLET, EPOLLIN, EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL,
    EPOLL_CTL_MOD, epoll_create1, epoll_ctl, epoll_event, eventfd,
)


cdef int control(Poller* poller, int action, int descriptor, uint32_t events,
                 void* owner) noexcept nogil:
    cdef epoll_event event
    event.events = events
    event.data.ptr = owner
    return epoll_ctl(poller.epoll, action, descriptor, &event)


cdef int poller_add(Poller* poller, int descriptor, uint32_t events, void* owner) noexcept nogil:
    if control(poller, EPOLL_CTL_ADD, descriptor, events, owner) < 0:
        return fail_system("cannot watch a descriptor")
    return 0


cdef void poller_change(Poller* poller, int descriptor, uint32_t events,
                        void* owner) noexcept nogil:
    control(poller, EPOLL_CTL_MOD, descriptor, events, owner)


cdef void poller_remove(Poller* poller, int descriptor) noexcept nogil:
    # Closing is not enough: a child between fork and exec may hold a duplicate.
    control(poller, EPOLL_CTL_DEL, descriptor, 0, NULL)


cdef int poller_start(Poller* poller, const char* name, void* (*run)(void*) noexcept nogil,
                      void* argument) noexcept nogil:
    cdef int result
    poller.epoll = descriptor_keep(epoll_create1(EPOLL_CLOEXEC))
    poller.alarm = descriptor_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    if poller.epoll < 0 or poller.alarm < 0:
        result = fail_system("cannot make descriptors for a background thread")
    else:
        # Edge-triggered, so that nobody has to read it.
        result = (poller_add(poller, poller.alarm, EPOLLIN | EPOLLET, NULL)
                  or thread_start(name, run, argument))
    if result < 0:
        descriptor_drop(poller.epoll)
        descriptor_drop(poller.alarm)
    return result
