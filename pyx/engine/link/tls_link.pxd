from pyx.engine.core.types cimport Handshake

# Puts the handshake's link, which is up, inside another whose `establish` starts TLS on it.
cdef extern int tls_link_wrap(Handshake* handshake, bint listening) noexcept nogil
# The same for a link on the handshake's socket, which takes the handshake's TLS with it.
cdef extern int tls_link_wrap_session(Handshake* handshake) noexcept nogil
