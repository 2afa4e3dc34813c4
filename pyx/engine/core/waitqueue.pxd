from pyx.engine.core.types cimport Bell, Watcher

cdef extern void bell_ring(Bell* bell) noexcept nogil
cdef extern int bell_prepare(Bell* bell) noexcept nogil
cdef extern int bell_sleep(Bell* bell, int rings, double deadline) noexcept nogil
cdef extern void bell_watch(Bell* bell, Watcher* watcher) noexcept nogil
cdef extern void bell_unwatch(Bell* bell, Watcher* watcher) noexcept nogil
