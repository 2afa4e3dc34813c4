from pyx.engine.core.types cimport ConnectParams, Connection
from pyx.includes.api cimport skiff_options

# These need no lock. Freeing wipes the key.
cdef extern int params_read(const skiff_options* given, skiff_options* options,
                            ConnectParams* params) noexcept nogil
cdef extern void params_free(ConnectParams* params) noexcept nogil

# Needs the control lock.
cdef extern ConnectParams* params_of(Connection* connection) noexcept nogil
