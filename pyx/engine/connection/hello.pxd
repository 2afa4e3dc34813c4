from pyx.engine.connection.types cimport Connection, Handshake
from pyx.engine.core.handshake_wire cimport Parley

cdef extern int hello_say(Connection* connection) noexcept nogil
cdef extern int hello_take(Connection* connection, const Parley* parley) noexcept nogil

# These go by both sides' hellos, so the two sides agree on them.
cdef extern bint wants_encryption(const Handshake* handshake) noexcept nogil
cdef extern bint requires_encryption(const Handshake* handshake) noexcept nogil
