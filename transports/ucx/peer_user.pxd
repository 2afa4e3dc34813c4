from transports.contract cimport skiff_link_setup

# Whether the kernel says that the other end of the handshake's socket is our user's. It knows only
# of those in this network namespace.
cdef extern bint peer_socket_is_ours(const skiff_link_setup* setup) noexcept nogil
