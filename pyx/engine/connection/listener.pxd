from pyx.engine.core.types cimport Role
from pyx.includes.api cimport skiff_listener, skiff_options

# Call it with no lock held. A worker listener has no address.
cdef extern int listener_open(const char* address, const skiff_options* given, Role role,
                              skiff_listener** out) noexcept nogil
