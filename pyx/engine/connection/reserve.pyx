"""Keeps a spare descriptor, so that a listener that has run out can still tell a client why."""
from pyx.base.errors cimport fail_system
from pyx.base.fork cimport descriptor_close, descriptor_track, fork_zero_in_child
from pyx.engine.core.locks cimport check_control_locked
from pyx.includes.linux cimport EFD_CLOEXEC, eventfd
from pyx.includes.startup cimport at_load

cdef int reserve
cdef bint has_reserve


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(&has_reserve, sizeof(has_reserve))


cdef int reserve_restore() noexcept nogil:
    """No client is admitted while this fails."""
    check_control_locked()
    global reserve, has_reserve
    if not has_reserve:
        reserve = descriptor_track(eventfd(0, EFD_CLOEXEC))
        has_reserve = reserve >= 0
    return 0 if has_reserve else fail_system("there is no room for another connection")


cdef bint reserve_release() noexcept nogil:
    """Closes the spare, if there is one."""
    global has_reserve
    if not has_reserve:
        return False
    descriptor_close(reserve)
    has_reserve = False
    return True
