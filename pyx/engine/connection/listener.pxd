from pyx.engine.core.types cimport Role
from pyx.includes.api cimport skiff_listener, skiff_options

cdef extern int listener_open(const char* address, const skiff_options* given, Role role,
                              skiff_listener** out) noexcept nogil
