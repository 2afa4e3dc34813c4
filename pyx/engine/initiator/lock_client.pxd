# Each of these is called with the endpoint locked.
from pyx.engine.core.types cimport Endpoint, Op

# For the op at the head of the queue. 0 means that it must wait. Otherwise the op that is then at
# the head may start.
cdef extern int lock_clear(Endpoint* ep, Op* op) noexcept nogil
# The op that waits for a lock, or NULL; and what to tell whoever waits for it.
cdef extern Op* lock_holds_back(const Endpoint* ep) noexcept nogil
cdef extern const char* lock_explanation() noexcept nogil
cdef extern int handle_locked(Endpoint* ep) noexcept nogil
