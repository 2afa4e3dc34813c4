from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Guard, Listener, Window

# Call these with no lock held. The caller of the first has a reference to the window. It returns 1
# if it has stored a tag, for which `tag` must not be NULL.
cdef extern int notification_take(Window* window, Guard* guard, const int* stop, double deadline,
                                  uint64_t* tag) noexcept nogil
cdef extern void listener_drain_rx(Listener* listener) noexcept nogil
