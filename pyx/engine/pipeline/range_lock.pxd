from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Task, Window
from pyx.includes.atomic cimport atomic_get
from pyx.memory.backing cimport BACKING_NOT_SOUGHT
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span
from pyx.memory.update_lock cimport Range, UpdateLock

# These wait, so call them without the endpoint's lock. They fail if the task's windows or its
# endpoint close. Each finishes the device queue first. The lock covers `length` bytes of the task's
# span, and the windows of its kernel.
cdef extern int task_lock(const Task* task, DeviceQueue* queue, uint64_t position, uint64_t length,
                          bint writing) noexcept nogil
cdef extern int task_unlock(DeviceQueue* queue) noexcept nogil

# The same for a launch, which keeps the lock until the device queue has finished.
cdef extern int launch_lock(const Task* task, DeviceQueue* queue) noexcept nogil

# The update lock of a device, or of the host for NULL.
cdef extern UpdateLock* update_lock_of(const Device* device) noexcept nogil

# Finds the file or buffer behind a window, once. It may be slow, so it is left to the first thread
# that uses the window and may wait.
cdef extern void find_backing(Window* window) noexcept nogil

# Gives a compound window what its members have in common, if that has been found for each.
cdef extern void share_backing(Window* compound) noexcept nogil

# Describes `length` bytes of a span in the window, or all of it if `span` is NULL or strided.
cdef extern void set_range(Range* range, const Window* window, const Span* span, uint64_t position,
                           uint64_t length, bint written) noexcept nogil


cdef inline bint has_backing(const Window* window) noexcept nogil:
    return atomic_get(&window.backing.object) != BACKING_NOT_SOUGHT
