from pyx.engine.core.types cimport ConnectParams, Connection
from pyx.includes.api cimport skiff_options

cdef extern int params_read(const skiff_options* given, skiff_options* options,
                            ConnectParams* params) noexcept nogil
cdef extern void params_move(ConnectParams* target, ConnectParams* source) noexcept nogil
cdef extern void params_free(ConnectParams* params) noexcept nogil
cdef extern ConnectParams* params_of(Connection* connection) noexcept nogil
