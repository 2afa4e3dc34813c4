from pyx.engine.core.types cimport Connection, Terms
from pyx.includes.api cimport skiff_options

cdef extern int terms_read(const skiff_options* given, skiff_options* options,
                           Terms* terms) noexcept nogil
cdef extern void terms_move(Terms* target, Terms* source) noexcept nogil
cdef extern void terms_free(Terms* terms) noexcept nogil
cdef extern Terms* terms_of(Connection* connection) noexcept nogil
