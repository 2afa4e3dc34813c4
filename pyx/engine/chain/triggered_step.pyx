"""Runs one step of a triggered chain: a wait, a notification, a launch or a forward.

Windows are looked up each time, so a chain never keeps one from closing.
"""
from libc.errno cimport EINTR, ESTALE, ETIMEDOUT
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail
from pyx.engine.api.notifications cimport notification_take
from pyx.engine.chain.guards cimport guards_is_last_use, guards_lock_step, guards_step_done
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.frame_codec cimport local_length
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_copy_prepared, op_discard, op_fail
from pyx.engine.core.references cimport window_drop, window_hold, window_unreference
from pyx.engine.core.types cimport REPORT_TO_OWNER, Invocation, Op, Task, Window
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.core.wire cimport STEP_FORWARD, STEP_WAIT, Frame
from pyx.engine.initiator.lock_client cimport lock_holds_back
from pyx.engine.pipeline.task cimport task_await_streams, task_free, task_launch, task_new
from pyx.engine.submit.post cimport post_prepared
from pyx.engine.submit.prepare cimport op_check
from pyx.engine.target.lock_server cimport STOP_CHECK_INTERVAL
from pyx.engine.target.notify cimport triggered_notify
from pyx.engine.target.serve cimport find_target
from pyx.engine.window.overlap cimport op_stage
from pyx.fused.kernels.kernel cimport kernel_prepare
from pyx.fused.kernels.timer cimport KernelTimer, kernel_timer_start, kernel_timer_stop
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_NO_STREAM, SKIFF_READ, SKIFF_SCALED,
    SKIFF_TAGGED, SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_request, skiff_request_free,
    skiff_request_wait,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.memory.device_queue cimport (
    DeviceQueue, device_queue_finish, device_queue_get, device_queue_put,
)

cdef const double LOCK_GRANT_TIME = 200e-6  # a lock that is free is granted sooner than this


cdef int find_window(Endpoint* ep, uint64_t offset, Window** found) noexcept nogil:
    cdef Window* window = <Window*>window_table_below(&ep.windows.local, offset)
    found[0] = window
    if (window == NULL or offset - window.info.offset > window.info.length
            or atomic_get(&window.deregistered)):
        return fail(ESTALE, "one of the chain's windows has been closed")
    return endpoint_error(ep)


cdef int wait(Endpoint* ep, const TriggeredStep* step, const int* stop) noexcept nogil:
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = find_window(ep, step.spec.own_offset, &window)
    if result == 0:
        atomic_add(&window.references, 1)
    endpoint_unlock(ep)
    if result == 0:
        result = notification_take(window, step.guard, stop, INFINITY, NULL) if stop != NULL else 0
        window_unreference(window)
    return result


cdef int notify(Endpoint* ep, const TriggeredStep* step, bint is_real_run) noexcept nogil:
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = find_window(ep, step.spec.frame.offset, &window)
    if result == 0 and is_real_run:
        result = triggered_notify(ep, window, step.spec)
    endpoint_unlock(ep)
    return result


cdef int launch_on(DeviceQueue* queue, const Task* task, const int* cancelled) noexcept nogil:
    cdef KernelTimer timer
    cdef void* followed = SKIFF_NO_STREAM
    kernel_timer_start(&timer)
    cdef int result = kernel_prepare(<Kernel*>task.kernel, queue)
    if result == 0 and cancelled != NULL:
        result = task_await_streams(task, &followed, cancelled) or task_launch(task, queue)
    result = device_queue_finish(queue) or result
    kernel_timer_stop(&timer)
    return result


cdef int launch(Endpoint* ep, const TriggeredStep* step, bint is_real_run) noexcept nogil:
    cdef Task* task = NULL
    cdef DeviceQueue* queue = NULL
    endpoint_lock(ep)
    cdef int result = endpoint_error(ep) or task_new(ep, &step.spec.frame, &step.fields,
                                                     <Kernel*>step.kernel, NULL, NULL, &task)
    endpoint_unlock(ep)
    result = result or device_queue_get(task.device, ep.settings, &queue)
    if result == 0:
        result = launch_on(queue, task, &ep.error if is_real_run else NULL)
        device_queue_put(queue)
    task_free(task)
    return result


cdef int prepare_forward(Op* prepared, const TriggeredStep* step) noexcept nogil:
    """Fills in everything but the local buffer."""
    cdef const Frame* frame = &step.spec.frame
    cdef const ExtFields* fields = &step.fields
    cdef Op template_op
    cdef Invocation invocation
    memset(&template_op, 0, sizeof(template_op))
    template_op.endpoint, template_op.report = <Endpoint*>step.onward, REPORT_TO_OWNER
    template_op.kind, template_op.op, template_op.type = frame.kind, frame.op, frame.type
    template_op.flags = (frame.flags & (SKIFF_NOTIFY | SKIFF_SCALED) | SKIFF_AWAITED
                         | SKIFF_UNBOUNDED)
    if step.spec.is_tagged and frame.flags & SKIFF_NOTIFY:
        template_op.flags |= SKIFF_TAGGED
        template_op.tag, template_op.tag_count = step.spec.tag, 1
    template_op.offset, template_op.operand.u64 = frame.offset, frame.value
    template_op.local_type = fields.call.local_type if fields.call != NULL else 0
    template_op.local.length = local_length(frame.length, frame.type, template_op.local_type)
    template_op.remote.length = frame.length
    template_op.local.layout = <Layout*>step.own_layout
    template_op.remote.layout = <Layout*>fields.layout
    if step.kernel != NULL:
        memset(&invocation, 0, sizeof(invocation))
        invocation.call = fields.call[0]
        memcpy(invocation.arguments, fields.arguments,
               fields.call.argument_count * sizeof(uint64_t))
        template_op.kernel, template_op.invocation = <Kernel*>step.kernel, &invocation
    return op_copy_prepared(prepared, &template_op)


cdef int bind_local_buffer(Endpoint* ep, const TriggeredStep* step, Op* prepared,
                           Window** held) noexcept nogil:
    """Makes a range of one of our windows the local buffer, and holds that window."""
    cdef Frame access = Frame(SKIFF_READ if prepared.kind == SKIFF_WRITE else SKIFF_WRITE, 0, 0, 0,
                              0, step.spec.own_offset, prepared.local.length, 0)
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = (find_window(ep, access.offset, &window)
                       or find_target(ep, &access, prepared.local.layout, &window, &prepared.local))
    if result == 0:
        held[0], prepared.stream = window_hold(window), window.stream
    endpoint_unlock(ep)
    return result


cdef bint waits_for_lock(Op* request) noexcept nogil:
    endpoint_lock(request.endpoint)
    cdef bint held = lock_holds_back(request.endpoint) == request
    endpoint_unlock(request.endpoint)
    return held


cdef void stage_source(Op* request, Guards* guards, const TriggeredStep* step) noexcept nogil:
    """If the write waits for a lock, copies its source so that the window can be written again.
    Otherwise chains that forward in a ring would deadlock."""
    endpoint_lock(request.endpoint)
    cdef bint staged = lock_holds_back(request.endpoint) == request and request.copy == NULL
    if staged:
        op_fail(request, op_stage(request))
    endpoint_unlock(request.endpoint)
    if staged:
        guards_step_done(guards, step)


cdef int post_and_wait(Endpoint* ep, Op* prepared, const TriggeredStep* step, Guards* guards,
                       const int* stop) noexcept nogil:
    cdef bint may_stage = prepared.kind == SKIFF_WRITE and guards_is_last_use(guards, step)
    cdef double timeout = LOCK_GRANT_TIME if may_stage else STOP_CHECK_INTERVAL
    cdef Endpoint* onward = prepared.endpoint
    cdef Op* request = NULL
    endpoint_lock(onward)
    cdef int result = post_prepared(prepared, &request)
    endpoint_unlock(onward)
    if request == NULL:
        return result
    result = -ETIMEDOUT
    while result in (-ETIMEDOUT, -EINTR) and not atomic_get(&ep.error):
        result = skiff_request_wait(<skiff_request*>request, timeout)
        timeout = min(2 * timeout, STOP_CHECK_INTERVAL)
        if (result == -ETIMEDOUT and timeout == STOP_CHECK_INTERVAL and atomic_get(stop)
                and waits_for_lock(request)):
            break
        if result == -ETIMEDOUT and may_stage:
            stage_source(request, guards, step)
    skiff_request_free(<skiff_request*>request)
    return result


cdef int forward(Endpoint* ep, const TriggeredStep* step, Guards* guards,
                 const int* stop) noexcept nogil:
    cdef Op prepared
    cdef Window* window = NULL
    cdef int result = (prepare_forward(&prepared, step)
                       or bind_local_buffer(ep, step, &prepared, &window))
    if result == 0 and stop != NULL:
        result = post_and_wait(ep, &prepared, step, guards, stop)
    else:
        endpoint_lock(prepared.endpoint)
        result = result or endpoint_error(prepared.endpoint) or op_check(&prepared)
        endpoint_unlock(prepared.endpoint)
        op_discard(&prepared)
    if window != NULL:
        window_drop(window)
    return result


cdef int triggered_step_run(Endpoint* ep, const TriggeredStep* step, Guards* guards,
                            const int* stop) noexcept nogil:
    """With no `stop` it is a dry run, which finds what would fail and compiles the kernel."""
    if step.spec.role == STEP_WAIT:
        return wait(ep, step, stop)
    if step.spec.role != STEP_FORWARD and step.spec.frame.kind != SKIFF_LAUNCH:
        return notify(ep, step, stop != NULL)
    cdef int result = guards_lock_step(guards, ep, step, stop) if stop != NULL else 0
    if step.spec.role == STEP_FORWARD:
        return result or forward(ep, step, guards, stop)
    return result or launch(ep, step, stop != NULL)
