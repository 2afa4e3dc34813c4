from pyx.engine.core.frame_codec cimport ExtFields
from pyx.engine.core.types cimport Endpoint, Task, Window
from pyx.engine.core.wire cimport Frame
from pyx.fused.kernels.kernel cimport Kernel
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

cdef extern int task_new(Endpoint* ep, const Frame* frame, const ExtFields* fields, Kernel* kernel,
                         Window* window, const Span* span, Task** out) noexcept nogil
cdef extern int task_launch(const Task* task, DeviceQueue* queue) noexcept nogil
cdef extern void task_free(Task* task) noexcept nogil
cdef extern int task_check_open(const Task* task) noexcept nogil
cdef extern bint task_has_other_stream(const Task* task, const void* followed) noexcept nogil
cdef extern int task_await_streams(const Task* task, void** followed,
                                   const int* given_up) noexcept nogil
