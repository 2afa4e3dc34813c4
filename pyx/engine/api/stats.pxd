from pyx.engine.core.types cimport Endpoint, Listener

# Needs the listener's lock and the endpoint's.
cdef extern void listener_keep_counters(Listener* listener, Endpoint* ep) noexcept nogil
