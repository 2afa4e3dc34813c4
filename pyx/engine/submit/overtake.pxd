from pyx.engine.core.types cimport Endpoint, Op

# With the endpoint locked. `last_old` was the end of the queue before the new ops, or NULL.
cdef extern void overtake_waiting_ops(Endpoint* ep, Op* last_old) noexcept nogil
