from pyx.engine.core.types cimport Handshake

# Puts the handshake's link, which is up, inside another whose `establish` starts TLS on it.
cdef extern int seal_link(Handshake* handshake, bint listening) noexcept nogil
# The same for a link on the handshake's socket, which takes the handshake's TLS with it.
cdef extern int seal_with_session(Handshake* handshake) noexcept nogil
