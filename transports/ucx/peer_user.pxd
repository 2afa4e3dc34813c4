from pyx.includes.transport_api cimport skiff_link_setup

# Whether the other end of the handshake's socket belongs to our user. The kernel can tell only for
# sockets in this network namespace.
cdef extern bint peer_socket_is_ours(const skiff_link_setup* setup) noexcept nogil
