"""Does one step of a chain that a peer has left here. Windows are looked up afresh each time, so
a chain never keeps one from closing."""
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
from pyx.engine.core.op cimport op_copy_draft, op_discard, op_fail
from pyx.engine.core.references cimport window_drop, window_hold, window_unreference
from pyx.engine.core.types cimport REPORT_TO_OWNER, Invocation, Op, Task, Window
from pyx.engine.core.window_table cimport catalog_below
from pyx.engine.core.wire cimport STEP_FORWARD, STEP_WAIT, Frame
from pyx.engine.initiator.lock_client cimport lock_holds_back
from pyx.engine.pipeline.task cimport task_await_streams, task_free, task_launch, task_new
from pyx.engine.submit.post cimport post_draft
from pyx.engine.submit.prepare cimport draft_check
from pyx.engine.target.serve cimport find_target
from pyx.engine.window.local cimport window_notify
from pyx.engine.window.overlap cimport op_stage
from pyx.fused.kernels.kernel cimport kernel_prepare
from pyx.fused.kernels.timer cimport Stopwatch, stopwatch_start, stopwatch_stop
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_LAUNCH, SKIFF_NOTIFY, SKIFF_NO_STREAM, SKIFF_READ, SKIFF_SCALED,
    SKIFF_UNBOUNDED, SKIFF_WRITE, skiff_request, skiff_request_free, skiff_request_wait,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.memory.device_queue cimport Lane, lane_finish, lane_return, lane_take

cdef const double STOP_TIME = 0.2  # between looks at whether the chain's endpoint has ended
cdef const double LOCK_TIME = 200e-6  # a free lock comes sooner


cdef int find_window(Endpoint* ep, uint64_t offset, Window** found) noexcept nogil:
    cdef Window* window = <Window*>catalog_below(&ep.windows.local, offset)
    found[0] = window
    if (window == NULL or offset - window.extent.offset > window.extent.length
            or atomic_get(&window.withdrawn)):
        return fail(ESTALE, "one of the chain's windows has been closed")
    return endpoint_error(ep)


cdef int wait(Endpoint* ep, const Duty* duty, const int* stop) noexcept nogil:
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = find_window(ep, duty.step.own_offset, &window)
    if result == 0:
        atomic_add(&window.references, 1)
    endpoint_unlock(ep)
    if result == 0:
        result = notification_take(window, duty.guard, stop, INFINITY) if stop != NULL else 0
        window_unreference(window)
    return result


cdef int notify(Endpoint* ep, const Duty* duty, bint in_earnest) noexcept nogil:
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = find_window(ep, duty.step.frame.offset, &window)
    if result == 0 and in_earnest:
        window_notify(ep, window)
    endpoint_unlock(ep)
    return result


cdef int launch_on(Lane* lane, const Task* task, const int* given_up) noexcept nogil:
    cdef Stopwatch stopwatch
    cdef void* followed = SKIFF_NO_STREAM
    stopwatch_start(&stopwatch)
    cdef int result = kernel_prepare(<Kernel*>task.kernel, lane)
    if result == 0 and given_up != NULL:
        result = task_await_streams(task, &followed, given_up) or task_launch(task, lane)
    result = lane_finish(lane) or result
    stopwatch_stop(&stopwatch)
    return result


cdef int launch(Endpoint* ep, const Duty* duty, bint in_earnest) noexcept nogil:
    cdef Task* task = NULL
    cdef Lane* lane = NULL
    endpoint_lock(ep)
    cdef int result = endpoint_error(ep) or task_new(ep, &duty.step.frame, &duty.extras,
                                                     <Kernel*>duty.kernel, NULL, NULL, &task)
    endpoint_unlock(ep)
    result = result or lane_take(task.device, ep.settings, &lane)
    if result == 0:
        result = launch_on(lane, task, &ep.error if in_earnest else NULL)
        lane_return(lane)
    task_free(task)
    return result


cdef int draft_forward(Op* draft, const Duty* duty) noexcept nogil:
    """All but our own memory."""
    cdef const Frame* frame = &duty.step.frame
    cdef const Extras* extras = &duty.extras
    cdef Op model
    cdef Invocation invocation
    memset(&model, 0, sizeof(model))
    model.endpoint, model.report = <Endpoint*>duty.onward, REPORT_TO_OWNER
    model.kind, model.op, model.type = frame.kind, frame.op, frame.type
    model.flags = frame.flags & (SKIFF_NOTIFY | SKIFF_SCALED) | SKIFF_AWAITED | SKIFF_UNBOUNDED
    model.offset, model.operand.u64 = frame.offset, frame.value
    model.local_type = extras.call.local_type if extras.call != NULL else 0
    model.local.length = local_length(frame.length, frame.type, model.local_type)
    model.remote.length = frame.length
    model.local.pattern, model.remote.pattern = <Pattern*>duty.own_pattern, <Pattern*>extras.pattern
    if duty.kernel != NULL:
        memset(&invocation, 0, sizeof(invocation))
        invocation.call = extras.call[0]
        memcpy(invocation.arguments, extras.arguments,
               extras.call.argument_count * sizeof(uint64_t))
        model.kernel, model.invocation = <Kernel*>duty.kernel, &invocation
    return op_copy_draft(draft, &model)


cdef int bind_own_memory(Endpoint* ep, const Duty* duty, Op* draft, Window** held) noexcept nogil:
    cdef Frame access = Frame(SKIFF_READ if draft.kind == SKIFF_WRITE else SKIFF_WRITE, 0, 0, 0, 0,
                              duty.step.own_offset, draft.local.length, 0)
    cdef Window* window = NULL
    endpoint_lock(ep)
    cdef int result = (find_window(ep, access.offset, &window)
                       or find_target(ep, &access, draft.local.pattern, &window, &draft.local))
    if result == 0:
        held[0], draft.stream = window_hold(window), window.stream
    endpoint_unlock(ep)
    return result


cdef bint is_held_back(Op* request) noexcept nogil:
    endpoint_lock(request.endpoint)
    cdef bint held = lock_holds_back(request.endpoint) == request
    endpoint_unlock(request.endpoint)
    return held


cdef void let_source_go(Op* request, Guards* guards, const Duty* duty) noexcept nogil:
    """If the write waits for a lock, it goes on from a copy. Chains that forward in a ring would
    otherwise each wait for the next."""
    endpoint_lock(request.endpoint)
    cdef bint staged = lock_holds_back(request.endpoint) == request and request.copy == NULL
    if staged:
        op_fail(request, op_stage(request))
    endpoint_unlock(request.endpoint)
    if staged:
        guards_step_done(guards, duty)


cdef int send_onward(Endpoint* ep, Op* draft, const Duty* duty, Guards* guards,
                     const int* stop) noexcept nogil:
    cdef bint may_let_go = draft.kind == SKIFF_WRITE and guards_is_last_use(guards, duty)
    cdef double patience = LOCK_TIME if may_let_go else STOP_TIME
    cdef Endpoint* onward = draft.endpoint
    cdef Op* request = NULL
    endpoint_lock(onward)
    cdef int result = post_draft(draft, &request)
    endpoint_unlock(onward)
    if request == NULL:
        return result
    result = -ETIMEDOUT
    while result in (-ETIMEDOUT, -EINTR) and not atomic_get(&ep.error):
        result = skiff_request_wait(<skiff_request*>request, patience)
        patience = min(2 * patience, STOP_TIME)
        if (result == -ETIMEDOUT and patience == STOP_TIME and atomic_get(stop)
                and is_held_back(request)):
            break
        if result == -ETIMEDOUT and may_let_go:
            let_source_go(request, guards, duty)
    skiff_request_free(<skiff_request*>request)
    return result


cdef int forward(Endpoint* ep, const Duty* duty, Guards* guards, const int* stop) noexcept nogil:
    cdef Op draft
    cdef Window* window = NULL
    cdef int result = draft_forward(&draft, duty) or bind_own_memory(ep, duty, &draft, &window)
    if result == 0 and stop != NULL:
        result = send_onward(ep, &draft, duty, guards, stop)
    else:
        endpoint_lock(draft.endpoint)
        result = result or endpoint_error(draft.endpoint) or draft_check(&draft)
        endpoint_unlock(draft.endpoint)
        op_discard(&draft)
    if window != NULL:
        window_drop(window)
    return result


cdef int duty_do(Endpoint* ep, const Duty* duty, Guards* guards, const int* stop) noexcept nogil:
    """With no `stop` it only rehearses: it finds what would fail, and compiles the kernel."""
    if duty.step.role == STEP_WAIT:
        return wait(ep, duty, stop)
    if duty.step.role != STEP_FORWARD and duty.step.frame.kind != SKIFF_LAUNCH:
        return notify(ep, duty, stop != NULL)
    cdef int result = guards_lock_step(guards, ep, duty, stop) if stop != NULL else 0
    if duty.step.role == STEP_FORWARD:
        return result or forward(ep, duty, guards, stop)
    return result or launch(ep, duty, stop != NULL)
