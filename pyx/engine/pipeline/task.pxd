# Tasks: see state.pxi. Only task_new needs the endpoint's lock.
from pyx.engine.core.frame_codec cimport ExtFields
from pyx.engine.core.types cimport Endpoint, Task, Window
from pyx.engine.core.wire cimport Frame
from pyx.fused.kernels.kernel cimport Kernel
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.span cimport Span

# Checks the call, and holds its windows and kernel. For a launch `window` and `span` are NULL.
cdef extern int task_new(Endpoint* ep, const Frame* frame, const ExtFields* fields, Kernel* kernel,
                         Window* window, const Span* span, Task** out) noexcept nogil
cdef extern void task_free(Task* task) noexcept nogil

# Fails with ESTALE if one of its windows has been revoked.
cdef extern int task_check_open(const Task* task) noexcept nogil

# task_await_streams waits for the work that is queued so far on the windows' streams. Both skip
# `followed`, the stream that was last waited for.
cdef extern bint task_has_other_stream(const Task* task, const void* followed) noexcept nogil
cdef extern int task_await_streams(const Task* task, void** followed,
                                   const int* cancelled) noexcept nogil

# Queues the kernel. Its windows keep their update lock until the device queue has finished.
cdef extern int task_launch(const Task* task, DeviceQueue* queue) noexcept nogil
