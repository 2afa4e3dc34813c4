from pyx.engine.core.types cimport Endpoint, Listener

# These lock the listener themselves.
cdef extern bint accept_queue_has_space(Listener* listener) noexcept nogil
cdef extern void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil

# These need the listener's lock.
cdef extern Endpoint* accept_queue_pop(Listener* listener) noexcept nogil
cdef extern void listener_publish_state(Listener* listener) noexcept nogil
