from pyx.engine.core.types cimport ConnectParams, Connection, Listener, Role

# These need the control lock. `parent` is the listener's own connection.
cdef extern int control_listen(Listener* listener, int socket, Role role,
                               ConnectParams* params) noexcept nogil
cdef extern void accept_next_socket(Connection* parent) noexcept nogil
cdef extern int connection_from_socket(Connection* parent, int socket,
                                       Connection** out) noexcept nogil

# Takes the control lock itself.
cdef extern void control_stop_listening(Listener* listener) noexcept nogil
