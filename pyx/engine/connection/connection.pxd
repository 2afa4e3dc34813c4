from pyx.engine.core.types cimport ConnectParams, Connection, Phase

cdef extern void connection_close(Connection* connection, int error) noexcept nogil
cdef extern int connection_new(Phase phase, ConnectParams* params, Connection** out) noexcept nogil
