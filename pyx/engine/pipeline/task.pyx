"""Binds a peer's request to our windows and kernels, so that it can run without the lock."""
from libc.errno cimport EBUSY, EINVAL
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.base.system cimport sleep_with_backoff
from pyx.engine.core.endpoint cimport fail_cancelled
from pyx.engine.core.frame_codec cimport fusion_of, span_converted
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.references cimport window_drop, window_hold, window_is_revoked
from pyx.engine.core.types cimport WindowInfo
from pyx.engine.core.validate cimport (
    KernelUse, check_arguments, check_conversion, fail_window_closed,
)
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.pipeline.ipc_source cimport check_cuda_ipc_peer
from pyx.engine.pipeline.range_lock cimport launch_lock
from pyx.fused.kernels.kernel cimport Parameter, kernel_drop, kernel_hold, kernel_launch
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_BYTES, SKIFF_CONST, SKIFF_COPY, SKIFF_INSTALLED, SKIFF_NO_STREAM, SKIFF_POINTER,
    SKIFF_READ,
)
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer
from pyx.includes.threads cimport now
from pyx.memory.cuda.enqueued cimport stream_is_held
from pyx.memory.layout cimport is_vectored
from pyx.memory.memory_ops cimport Device, Value


cdef int add_window(Task* task, Window* window) noexcept nogil:
    if task.window_count == 0:
        task.device = window.start.device
    task.windows[task.window_count] = window_hold(window)
    task.window_count += 1
    if window.start.device != task.device:
        return fail(EINVAL, "a kernel's windows must share one OpenCL context")
    return 0


cdef int bind_pointer(Task* task, const Parameter* parameter, Window* window, uint64_t offset,
                      Value* value) noexcept nogil:
    task.exclusive |= not parameter.flags & SKIFF_CONST
    value.pointer = window.start
    value.pointer.at += offset - window.info.offset
    if parameter.type != SKIFF_BYTES and <size_t>value.pointer.at % type_size(parameter.type) != 0:
        return fail(EINVAL, "'%s': the window's elements are not aligned", parameter.name)
    return add_window(task, window)


cdef int bind_arguments(Endpoint* ep, Task* task, const ExtFields* fields) noexcept nogil:
    cdef unsigned implicit = task.kernel.parameter_count - fields.call.argument_count
    cdef const Parameter* parameter
    cdef Value* value
    cdef uint64_t argument
    cdef unsigned at
    task.grid, task.exclusive = fields.call.grid, task.kernel.language == SKIFF_INSTALLED
    for at in range(fields.call.argument_count):
        parameter, value = &task.kernel.parameters[implicit + at], &task.values[implicit + at]
        argument = fields.arguments[at]
        if not parameter.flags & SKIFF_POINTER:
            value.number.u64, value.size = argument, type_size(parameter.type)
        elif bind_pointer(task, parameter, <Window*>window_table_below(&ep.windows.local, argument),
                          argument, value) < 0:
            return -EINVAL
    return 0


cdef void set_operation(Task* task, const Frame* frame, const ExtFields* fields) noexcept nogil:
    cdef unsigned local_type = fields.call.local_type if fields.call != NULL else 0
    task.plain = frame.op == SKIFF_COPY and not local_type
    task.fusion = fusion_of(frame, local_type)
    task.exclusive = is_vectored(task.span.layout)  # its segments may overlap
    if frame.kind == SKIFF_READ and local_type and not fields.call.slot:
        task.span = span_converted(&task.span, frame.type, local_type)
    if fields.ipc_source != NULL:
        task.ipc_source = fields.ipc_source
        task.source.length = fields.ipc_source.count * type_size(task.fusion.source_type)
        task.source.layout = fields.source_layout


cdef int task_new(Endpoint* ep, const Frame* frame, const ExtFields* fields, Kernel* kernel,
                  Window* window, const Span* span, Task** out) noexcept nogil:
    check_locked(ep)
    cdef size_t size = max(type_size(frame.type), 1u)
    cdef KernelUse usage = KernelUse(kernel, fields.call, fields.arguments, &ep.windows.local,
                                     <WindowInfo*>window,
                                     frame.length // size,
                                     window.info.length // size if window != NULL else 0)
    cdef int result = check_cuda_ipc_peer(ep) if fields.ipc_source != NULL else 0
    if result == 0 and window != NULL and fields.call != NULL:
        result = check_conversion(frame, fields.call.local_type, kernel)
    if result == 0 and kernel != NULL:
        result = check_arguments(&usage)
    if result < 0:
        return result
    cdef Task* task = <Task*>calloc(1, sizeof(Task))
    if task == NULL:
        return fail_memory()
    task.cancelled = &ep.error
    if window != NULL:
        add_window(task, window)
        task.span = span[0]
        set_operation(task, frame, fields)
    if kernel != NULL:
        task.kernel = kernel_hold(kernel)
        result = bind_arguments(ep, task, fields)
    if result < 0:
        task_free(task)
    else:
        out[0] = task
    return result


cdef void task_free(Task* task) noexcept nogil:
    cdef int at
    if task == NULL:
        return
    for at in range(task.window_count):
        window_drop(task.windows[at])
    kernel_drop(task.kernel)
    free(task.ext)
    free(task)


cdef int task_check_open(const Task* task) noexcept nogil:
    cdef int at
    for at in range(task.window_count):
        if window_is_revoked(task.windows[at]):
            return fail_window_closed()
    return 0


cdef inline size_t task_window_count(const Task* task) noexcept nogil:
    """A compound window, which is then the only one, counts as its members."""
    return task.windows[0].member_count or <size_t>task.window_count


cdef inline const Window* task_window(const Task* task, size_t at) noexcept nogil:
    return task.windows[0].members[at] if task.windows[0].member_count else task.windows[at]


cdef inline void* task_stream(const Task* task, size_t at) noexcept nogil:
    return <void*>task_window(task, at).stream


cdef bint may_be_awaited(const Task* task, const void* stream) noexcept nogil:
    """Whether an enqueued call, which may be waiting for the task, is holding up that stream or one
    that is to wait for the task's windows. The first may be waiting for the second."""
    cdef size_t at
    for at in range(task_window_count(task)):
        window = task_window(task, at)
        if (atomic_get(&window.enqueued_waits) > 0
                and stream_is_held(task.device, atomic_get_pointer(&window.wait_stream))):
            return True
    return stream_is_held(task.device, stream)


cdef bint task_has_other_stream(const Task* task, const void* followed) noexcept nogil:
    cdef size_t at
    for at in range(task_window_count(task)):
        if task_stream(task, at) not in (SKIFF_NO_STREAM, followed):
            return True
    return False


cdef int await_stream(const Task* task, void* stream, const int* cancelled) noexcept nogil:
    cdef Device* device = <Device*>task.device
    cdef void* event = NULL
    if may_be_awaited(task, stream):
        return 0
    cdef int result = device.ops.record_event(device, stream, &event)
    if result == -EBUSY:
        return fail(EBUSY, "the window's owner is capturing its stream into a CUDA graph; it "
                    "should capture on another stream, or register with stream=False")
    if event == NULL:
        return result
    cdef double since = now()
    while result == 0:
        result = (device.ops.query_event(device, event) or task_check_open(task)
                  or may_be_awaited(task, stream))
        if result == 0 and atomic_get(cancelled):
            result = fail_cancelled()
        elif result == 0:
            sleep_with_backoff(since)
    device.ops.release_event(device, event)
    return min(result, 0)


cdef int task_await_streams(const Task* task, void** followed, const int* cancelled) noexcept nogil:
    cdef int result = task_check_open(task)
    cdef size_t at
    for at in range(task_window_count(task)):
        if result == 0 and task_stream(task, at) not in (SKIFF_NO_STREAM, followed[0]):
            followed[0] = task_stream(task, at)
            result = await_stream(task, followed[0], cancelled)
    return result


cdef int task_launch(const Task* task, DeviceQueue* queue) noexcept nogil:
    if not (task.grid.count[0] and task.grid.count[1] and task.grid.count[2]):
        return 0
    return launch_lock(task, queue) or kernel_launch(<Kernel*>task.kernel, queue, task.values,
                                                     &task.grid)
