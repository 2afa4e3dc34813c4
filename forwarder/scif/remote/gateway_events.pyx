"""Shows on the epd the poll events that the gateway reports for its endpoint."""
from forwarder.engine cimport landing_for
from forwarder.scif.base.readiness cimport readiness_show
from forwarder.scif.base.syscall cimport translate
from forwarder.scif.core.endpoint cimport release_board
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FIXED_OFFSET, skiff_register, skiff_watch, skiff_window_spec,
)
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set
from pyx.includes.linux cimport POLLHUP, POLLIN, POLLOUT, pthread_mutex_lock, pthread_mutex_unlock
from pyx.includes.threads cimport futex_wake


cdef void wake_timer(Forwarding* forwarding) noexcept nogil:
    atomic_add(&forwarding.stirs, 1)
    futex_wake(&forwarding.stirs)


cdef void show_board(void* context, unsigned state) noexcept nogil:
    cdef Endpoint* endpoint = <Endpoint*>context
    cdef Forwarding* forwarding = endpoint.forwarding
    pthread_mutex_lock(&forwarding.showing)
    cdef int events = atomic_get(&forwarding.board.events) & (POLLIN | POLLOUT | POLLHUP)
    forwarding.lost |= state & SKIFF_ENDED != 0
    if forwarding.lost:
        events = POLLHUP
    elif (events & POLLHUP and atomic_get(&forwarding.shadowed)
          and not atomic_get(&forwarding.drained)):
        events &= ~POLLHUP  # until the card's last writes are here
        wake_timer(forwarding)
    if events & POLLHUP:
        atomic_set(&endpoint.ended, True)
    readiness_show(&endpoint.readiness, events)
    pthread_mutex_unlock(&forwarding.showing)


cdef int put_up_board(Endpoint* endpoint, Forwarding* forwarding) noexcept nogil:
    cdef skiff_window_spec spec = landing_for(&forwarding.board.events, 1)
    spec.flags = SKIFF_FIXED_OFFSET
    spec.release, spec.context = release_board, forwarding.board
    forwarding.board.references += 1
    cdef int result = skiff_register(endpoint.link, &spec, &forwarding.board_window)
    forwarding.board.references -= 1 if result < 0 else 0
    return translate(result or skiff_watch(endpoint.link, 0, show_board, endpoint,
                                           &endpoint.watcher))
