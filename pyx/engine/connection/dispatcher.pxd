from pyx.engine.connection.types cimport Connection

# Has the connection wait for the daemon's verdict. Needs the control lock.
cdef extern void door_knock(Connection* connection) noexcept nogil
