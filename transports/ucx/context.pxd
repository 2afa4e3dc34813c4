from pyx.includes.linux cimport sockaddr
from transports.ucx.ucp cimport Library, ucp_context

cdef enum:
    # How the two sides may reach each other.
    SHARED_MEMORY = 1
    RDMA_DEVICES = 2
    NO_TCP = 4

cdef extern int check_descriptors() noexcept nogil
# `local` is the address of the handshake's socket, or NULL.
cdef extern int context_open(Library* ucx, const sockaddr* local, unsigned caps,
                             ucp_context** out) noexcept nogil
cdef extern void context_close(Library* ucx, ucp_context* context) noexcept nogil

cdef extern bint tcp_is_requested() noexcept nogil  # by the UCX_TLS variable
