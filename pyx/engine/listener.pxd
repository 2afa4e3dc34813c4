from pyx.engine.model cimport Endpoint, Listener

cdef extern Listener* listener_hold(Listener* listener) noexcept nogil
cdef extern void listener_drop(Listener* listener) noexcept nogil
cdef extern int listener_check(const Listener* listener) noexcept nogil
cdef extern bint listener_has_room(Listener* listener) noexcept nogil
cdef extern void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void listener_catch_up(Listener* listener) noexcept nogil
