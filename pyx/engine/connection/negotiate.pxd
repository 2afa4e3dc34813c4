from pyx.engine.connection.types cimport Connection, Handshake
from pyx.engine.core.handshake_wire cimport Parley
from pyx.engine.core.types cimport Terms
from transports.contract cimport skiff_link_setup

cdef extern Terms* terms_of(Connection* connection) noexcept nogil
cdef extern skiff_link_setup setup_of(Connection* connection) noexcept nogil
cdef extern void parley_begin(Connection* connection, Parley* parley, unsigned kind) noexcept nogil
cdef extern int parley_say(Connection* connection, unsigned kind, const char* text) noexcept nogil
cdef extern int negotiate_start(Connection* connection) noexcept nogil
cdef extern int negotiate(Connection* connection) noexcept nogil
cdef extern void drop_link(Handshake* handshake) noexcept nogil
cdef extern void hand_over_link(Connection* connection) noexcept nogil
cdef extern int give_up_if_late(Connection* connection, double elapsed) noexcept nogil
cdef extern bint is_surely_encrypted(Connection* connection) noexcept nogil
