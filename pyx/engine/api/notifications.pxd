from pyx.engine.core.types cimport Window
from pyx.engine.target.lock_server cimport Guard

# The caller has a reference to the window. Setting `stop`, and ringing the owner's bell, ends it.
cdef extern int notification_take(Window* window, Guard* guard, const int* stop,
                                  double deadline) noexcept nogil
cdef extern bint notification_try(Window* window) noexcept nogil
