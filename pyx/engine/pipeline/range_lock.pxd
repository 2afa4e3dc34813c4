from pyx.engine.core.types cimport Task, Window
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span
from pyx.memory.update_lock cimport Range, UpdateLock

# These wait, so call them without the endpoint's lock. They fail if the task's windows or its
# endpoint close. Each finishes the device queue first.
cdef extern int task_lock(const Task* task, DeviceQueue* queue, bint writing) noexcept nogil
cdef extern int task_unlock(DeviceQueue* queue) noexcept nogil

# The same for a launch, which keeps the lock until the device queue has finished.
cdef extern int launch_lock(const Task* task, DeviceQueue* queue) noexcept nogil

# The update lock of a device, or of the host for NULL.
cdef extern UpdateLock* update_lock_of(const Device* device) noexcept nogil

# Finds the file or buffer behind a window, once. It may be slow, so it is left to the first thread
# that uses the window and may wait.
cdef extern void find_backing(Window* window) noexcept nogil

# Describes `part` of a window, or the whole window if `part` is NULL or not contiguous.
cdef extern void set_range(Range* range, const Window* window, const Span* part,
                           bint written) noexcept nogil
