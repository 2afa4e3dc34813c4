from pyx.linux cimport sockaddr
from transports.ucx.ucp cimport ucp_context

# `local` is the address of the handshake's socket, or NULL.
cdef extern int context_open(const sockaddr* local, ucp_context** out) noexcept nogil
cdef extern void context_close(ucp_context* context) noexcept nogil
