from transports.ucx.ucp cimport Library, ucp_config_t, ucp_context

cdef extern bint tcp_is_named() noexcept nogil  # by the UCX_TLS variable
cdef extern int tcp_leave_out(Library* ucx, ucp_config_t* config) noexcept nogil
# Before a worker is made, since that opens the port.
cdef extern int tcp_check_left_out(Library* ucx, ucp_context* context) noexcept nogil
