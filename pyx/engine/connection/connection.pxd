from pyx.engine.core.types cimport ConnectParams, Connection, Phase

# These need the control lock. `parent` is the listener's own connection.
cdef extern int connection_new(Phase phase, ConnectParams* params, Connection** out) noexcept nogil
cdef extern void connection_close(Connection* connection, int error) noexcept nogil
cdef extern void accept_next_socket(Connection* parent) noexcept nogil
cdef extern int connection_from_socket(Connection* parent, int socket,
                                       Connection** out) noexcept nogil
