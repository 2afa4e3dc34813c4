from forwarder.scif.common.stream cimport Stream
from forwarder.scif.request cimport Request

# Responds to an MMAP request, and exports the pages if it is granted.
cdef extern void serve_mmap(Stream* stream, const Request* req) noexcept nogil
