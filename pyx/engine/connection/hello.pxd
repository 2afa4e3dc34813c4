from pyx.engine.core.handshake_wire cimport Parley
from pyx.engine.core.types cimport Connection

cdef extern int hello_say(Connection* connection) noexcept nogil
cdef extern int hello_take(Connection* connection, const Parley* parley) noexcept nogil
cdef extern unsigned stripes_affordable() noexcept nogil
