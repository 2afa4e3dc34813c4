from pyx.engine.core.types cimport ConnectParams, Connection, Phase

# These need the control lock.
cdef extern int connection_new(Phase phase, ConnectParams* params, Connection** out) noexcept nogil
cdef extern void connection_close(Connection* connection, int error) noexcept nogil
