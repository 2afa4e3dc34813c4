# A futex and a list of callbacks. None of these needs a lock.
from pyx.engine.core.types cimport WaitQueue, Watcher

# Wakes the sleepers, and calls the watchers on this thread.
cdef extern void waitq_wake(WaitQueue* waitq) noexcept nogil

# Call waitq_prepare, check the condition once more, then pass its result to waitq_sleep. A deadline
# of 0 only undoes waitq_prepare.
cdef extern int waitq_prepare(WaitQueue* waitq) noexcept nogil
cdef extern int waitq_sleep(WaitQueue* waitq, int wakeups, double deadline) noexcept nogil

# waitq_watch calls the watcher once at the start. After waitq_unwatch it is not called again.
cdef extern void waitq_watch(WaitQueue* waitq, Watcher* watcher) noexcept nogil
cdef extern void waitq_unwatch(WaitQueue* waitq, Watcher* watcher) noexcept nogil
