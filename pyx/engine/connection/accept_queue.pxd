from pyx.engine.core.types cimport Endpoint, Listener

cdef extern void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void announce_state(Listener* listener) noexcept nogil
cdef extern Endpoint* take_waiting(Listener* listener) noexcept nogil
cdef extern void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern bint listener_has_room(Listener* listener) noexcept nogil
