from pyx.engine.core.types cimport Guard, Listener, Window

# The caller has a reference to the window. Setting `stop`, and ringing the owner's bell, ends it.
cdef extern int notification_take(Window* window, Guard* guard, const int* stop,
                                  double deadline) noexcept nogil
cdef extern void listener_drain_rx(Listener* listener) noexcept nogil
