from forwarder.scif.request cimport Request


# These return 0, or a negative errno value.
cdef extern int check_register(const Request* req) noexcept nogil
cdef extern int check_unregister(const Request* req) noexcept nogil
cdef extern int check_transfer(const Request* req) noexcept nogil
# 0 for an unknown type.
cdef extern size_t element_size(int type) noexcept nogil
# With SCIF_RMA_ORDERED, the bytes that come before the last cache line; otherwise 0.
cdef extern size_t before_last_line(const Request* req) noexcept nogil
