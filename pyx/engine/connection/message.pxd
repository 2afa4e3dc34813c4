from pyx.engine.core.handshake_wire cimport Parley
from pyx.engine.core.types cimport Connection

cdef extern int parley_say(Connection* connection, unsigned kind, const char* text) noexcept nogil
cdef extern void parley_begin(Connection* connection, Parley* parley, unsigned kind) noexcept nogil
cdef extern const char* our_choices(Connection* connection) noexcept nogil
