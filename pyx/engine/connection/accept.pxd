from pyx.engine.core.types cimport ConnectParams, Connection, Listener, Role

cdef extern void control_stop_listening(Listener* listener) noexcept nogil

# With the control lock.
cdef extern int control_listen(Listener* listener, int socket, Role role,
                               ConnectParams* params) noexcept nogil
cdef extern int connection_arrive(Connection* parent, int socket, Connection** out) noexcept nogil
cdef extern void take_client(Connection* parent) noexcept nogil
