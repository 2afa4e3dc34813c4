from transports.ucx.ucp cimport Library, ucp_config_t, ucp_context

cdef extern bint tcp_is_requested() noexcept nogil  # by the UCX_TLS variable
cdef extern int tcp_exclude(Library* ucx, ucp_config_t* config) noexcept nogil
# Call it before creating a worker, since that opens the port.
cdef extern int tcp_check_excluded(Library* ucx, ucp_context* context) noexcept nogil
