from libc.stdint cimport int64_t, uint64_t

from forwarder.scif.gateway.calls cimport Session
from forwarder.scif.request cimport Request


# Limits all the shadows and their twins together to memory_quota.
cdef extern void limit_shadows() noexcept nogil
cdef extern int64_t add_shadow(Session* session, const Request* req) noexcept nogil
cdef extern void drop_shadows(Session* session, uint64_t offset, uint64_t length) noexcept nogil
# Moves one piece from or to the session's buffer. After an error it only updates the shadow.
cdef extern int transfer(Session* session, const Request* req, int earlier_error) noexcept nogil
