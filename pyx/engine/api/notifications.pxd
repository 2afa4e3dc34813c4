from pyx.engine.core.types cimport Guard, Listener, Window

# Call these with no lock held. The caller of the first has a reference to the window.
cdef extern int notification_take(Window* window, Guard* guard, const int* stop,
                                  double deadline) noexcept nogil
cdef extern void listener_drain_rx(Listener* listener) noexcept nogil
