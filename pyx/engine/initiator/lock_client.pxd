from pyx.engine.core.types cimport Endpoint, Op

# With the endpoint locked.
cdef extern int lock_acquire(Endpoint* ep, Op* op) noexcept nogil
cdef extern Op* lock_holds_back(const Endpoint* ep) noexcept nogil
cdef extern int handle_locked(Endpoint* ep) noexcept nogil

# What to tell a caller whose op is held back.
cdef extern const char* lock_wait_reason() noexcept nogil
