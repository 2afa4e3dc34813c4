from pyx.engine.core.types cimport Endpoint
from pyx.includes.closing_api cimport Closing

# These lock the endpoint themselves.
cdef extern int flush_step(Endpoint* ep, Closing* closing) noexcept nogil
cdef extern void close_flush_begin(Endpoint* ep) noexcept nogil
cdef extern int close_flush_await(Endpoint* ep, const Closing* closing) noexcept nogil
# With the endpoint locked.
cdef extern int check_completions(const Endpoint* ep) noexcept nogil
