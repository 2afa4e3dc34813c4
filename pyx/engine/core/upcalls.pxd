# The only calls from a lower folder of the engine to a higher one. Do not add to them.
from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Endpoint
from pyx.engine.core.wire cimport Frame

# Anything can end an endpoint, or drop its last reference. Its progress thread then retires it.
# All are in connection/lifecycle.pyx. Only endpoint_fail is called with the endpoint locked.
cdef extern void endpoint_fail(Endpoint* ep, int code) noexcept nogil
cdef extern void endpoint_free(Endpoint* ep) noexcept nogil
cdef extern void endpoint_retire(Endpoint* ep) noexcept nogil

# A pool thread has done its work for an endpoint, and makes progress on it.
# In progress/progress.pyx, with the endpoint locked.
cdef extern void endpoint_resume(Endpoint* ep, int result) noexcept nogil

# Requests that are served with the public API, by the blocking thread and without the lock.
# They are in api/remote_alloc.pyx and chain/triggered_server.pyx.
cdef extern int remote_alloc_serve(Endpoint* ep, const Frame* frame, const char* ext,
                                   uint64_t* offset) noexcept nogil
cdef extern int triggered_install(Endpoint* ep, const Frame* frame, char** ext) noexcept nogil
