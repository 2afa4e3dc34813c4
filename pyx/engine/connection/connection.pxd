from pyx.engine.core.types cimport Connection, Phase, Terms

cdef extern void connection_close(Connection* connection, int error) noexcept nogil
cdef extern int connection_new(Phase phase, Terms* terms, Connection** out) noexcept nogil
