from pyx.engine.connection.types cimport Role
from pyx.engine.core.types cimport Endpoint, Listener
from pyx.includes.api cimport skiff_listener, skiff_options

cdef extern int listener_open(const char* address, const skiff_options* given, Role role,
                              skiff_listener** out) noexcept nogil
cdef extern Listener* listener_hold(Listener* listener) noexcept nogil
cdef extern void listener_drop(Listener* listener) noexcept nogil
cdef extern int listener_check(const Listener* listener) noexcept nogil
cdef extern bint listener_has_room(Listener* listener) noexcept nogil
cdef extern void listener_attach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void listener_detach(Listener* listener, Endpoint* ep) noexcept nogil
cdef extern void listener_catch_up(Listener* listener) noexcept nogil
