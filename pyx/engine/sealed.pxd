from pyx.engine.connection cimport Handshake

# Puts the handshake's link, which is up, inside another whose `establish` starts TLS on it.
cdef extern int seal_link(Handshake* handshake, bint listening) noexcept nogil
