from pyx.engine.core.types cimport Handshake

# Both are about the transport that the handshake is trying, and need the control lock.
cdef extern void dead_link_note(const Handshake* handshake) noexcept nogil
cdef extern int dead_link_check(const Handshake* handshake) noexcept nogil
