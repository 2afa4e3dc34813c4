from libc.errno cimport EIO, errno
from libc.stdint cimport int64_t

from forwarder.scif.gateway.session cimport Session
from forwarder.scif.request cimport Request


cdef inline int64_t or_errno(int64_t result) noexcept nogil:
    """What the vendor's call has just returned, with a failure as its negative errno value."""
    return result if result >= 0 else -(errno or EIO)


# Runs any request that touches no window's bytes.
cdef extern int64_t call_vendor(Session* session, Request* req) noexcept nogil
cdef extern int close_endpoint(Session* session) noexcept nogil
