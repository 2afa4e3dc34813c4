from pyx.engine.core.types cimport WaitQueue, Watcher

cdef extern void waitq_wake(WaitQueue* waitq) noexcept nogil
cdef extern int waitq_prepare(WaitQueue* waitq) noexcept nogil
cdef extern int waitq_sleep(WaitQueue* waitq, int wakeups, double deadline) noexcept nogil
cdef extern void waitq_watch(WaitQueue* waitq, Watcher* watcher) noexcept nogil
cdef extern void waitq_unwatch(WaitQueue* waitq, Watcher* watcher) noexcept nogil
