from pyx.engine.core.types cimport Task, Window
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.memory_ops cimport Device
from pyx.memory.span cimport Span
from pyx.memory.update_lock cimport Range, UpdateLock

# These wait, without the endpoint's lock. They fail if the task's windows or its endpoint close.
# task_lock finishes the lane first, and task_unlock finishes it before it lets go.
cdef extern int task_lock(const Task* task, DeviceQueue* queue, bint writing) noexcept nogil
cdef extern int task_unlock(DeviceQueue* queue) noexcept nogil
# For a launch, whose claim lasts until the lane has finished.
cdef extern int launch_lock(const Task* task, DeviceQueue* queue) noexcept nogil
cdef extern UpdateLock* lock_of(const Device* device) noexcept nogil
cdef extern void seek_backing(Window* window) noexcept nogil
cdef extern void set_range(Range* range, const Window* window, const Span* part,
                           bint written) noexcept nogil
