from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint
from forwarder.scif.request cimport Request


# Whether copying a plain buffer is quicker than making the caller wait for its transfer.
cdef extern bint should_stage(const Endpoint* endpoint, const Request* req) noexcept nogil
# Gives a copy of its bytes, which lasts until the transfer has ended. Unless it fails, post the
# transfer and then call staging_end.
cdef extern int staging_begin(Endpoint* endpoint, const Request* req, uint64_t* copy) noexcept nogil
cdef extern void staging_end(Endpoint* endpoint) noexcept nogil
