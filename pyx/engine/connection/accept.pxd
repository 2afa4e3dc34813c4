from pyx.engine.core.types cimport Connection

# These need the control lock. `parent` is the listener's own connection.
cdef extern void accept_next_socket(Connection* parent) noexcept nogil
cdef extern int connection_from_socket(Connection* parent, int socket,
                                       Connection** out) noexcept nogil
