# Puts a handshake's link in TLS. Both need the control lock.
from pyx.engine.core.types cimport Handshake

# Wraps a link that is up in another, whose `establish` starts TLS on each stream.
cdef extern int tls_link_wrap(Handshake* handshake, bint listening) noexcept nogil

# Wraps a link on the handshake's socket, which takes over the handshake's TLS session.
cdef extern int tls_link_wrap_session(Handshake* handshake) noexcept nogil
