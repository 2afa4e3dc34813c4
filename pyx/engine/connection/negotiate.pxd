from pyx.engine.core.types cimport Connection, Handshake
from pyx.includes.transport_api cimport skiff_link_setup

cdef extern skiff_link_setup setup_of(Connection* connection) noexcept nogil
cdef extern int negotiate_start(Connection* connection) noexcept nogil
cdef extern int negotiate(Connection* connection) noexcept nogil
cdef extern void drop_link(Handshake* handshake) noexcept nogil
cdef extern void hand_over_link(Connection* connection) noexcept nogil
cdef extern int give_up_if_late(Connection* connection, double elapsed) noexcept nogil
cdef extern bint is_surely_encrypted(Connection* connection) noexcept nogil
