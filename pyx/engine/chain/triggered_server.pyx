"""Chains that the peer has left here. Each has a thread, and ends with the peer's endpoint."""
from libc.errno cimport EDQUOT, ENXIO, EPERM, ESTALE
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memset, strcmp, strdup, strlen

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.settings.store cimport setting_number, settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.base.system cimport live, nap
from pyx.base.thread_pool cimport crew_send
from pyx.engine.chain.guards cimport guards_end, guards_plan, guards_start, guards_step_done
from pyx.engine.chain.triggered_step cimport Duty, Guards, duty_do
from pyx.engine.core.endpoint cimport CLOSE_GRACE, burden_add, endpoint_error, protocol_error
from pyx.engine.core.frame_codec cimport extras_read, pattern_read
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Endpoint, Op, Triggered
from pyx.engine.core.wire cimport (
    FRAME_RAN, MAX_REASON, STEP_FORWARD, STEP_WAIT, WORKSPACE_TEXT, Frame, Step,
)
from pyx.engine.progress.progress cimport transmit_and_settle
from pyx.engine.submit.request cimport plain_transfer
from pyx.engine.target.kernel_table cimport slot_kernel
from pyx.engine.target.triggered cimport (
    triggered_add, triggered_remove, triggered_started, triggered_stop,
)
from pyx.fused.kernels.kernel cimport kernel_drop, kernel_hold
from pyx.includes.api cimport (
    SKIFF_FENCE_PEER, SKIFF_FOREVER, SKIFF_LAUNCH, SKIFF_MAX_STEPS, SKIFF_READ, SKIFF_WRITE,
    skiff_close, skiff_connect, skiff_endpoint, skiff_options, skiff_run, skiff_settings,
    skiff_settings_free, skiff_settings_set, skiff_shutdown, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.door_api cimport SKIFF_FORWARDER
from pyx.includes.threads cimport now

cdef enum:
    MAX_RESIDENTS = 64

cdef struct Resident:
    Triggered entry
    Endpoint* endpoint
    uint64_t times
    uint64_t runs
    uint64_t replaces  # the chain that must end before this one runs
    char* bytes
    size_t size
    int count
    Duty duties[SKIFF_MAX_STEPS]
    Guards guards


cdef void report(Endpoint* ep, uint64_t id, uint64_t runs, bint ended, int result) noexcept nogil:
    """With the lock. A report that has not left yet is brought up to date, so none pile up."""
    cdef Op* op = ep.ops.queue.head
    if ep.error:
        return
    while op != NULL and not (op.kind == FRAME_RAN and op.offset == id and not op.op):
        op = op.next
    if op == NULL:
        op = op_enqueue(ep, FRAME_RAN)
    if op != NULL:
        op.offset, op.remote.length, op.op, op.operand.u64 = id, runs, ended, -result
        op.reason = strdup(last_error()) if result < 0 else NULL
        transmit_and_settle(ep)


cdef Endpoint* link_of_earlier(Resident* resident, const Duty* duty) noexcept nogil:
    """An earlier step's endpoint to the same third party."""
    cdef const Duty* earlier = resident.duties
    while earlier != duty:
        if (earlier.onward != NULL and strcmp(earlier.step.address, duty.step.address) == 0
                and strcmp(earlier.step.workspace, duty.step.workspace) == 0):
            return <Endpoint*>earlier.onward
        earlier += 1
    return NULL


cdef void resident_free(Resident* resident) noexcept nogil:
    cdef Duty* duty = resident.duties + resident.count
    guards_end(&resident.guards)
    while duty != resident.duties:
        duty -= 1
        if duty.kernel != NULL:
            kernel_drop(duty.kernel)
        if duty.onward not in (NULL, resident.endpoint) and link_of_earlier(resident, duty) == NULL:
            skiff_shutdown(<skiff_endpoint*>duty.onward, CLOSE_GRACE)
            skiff_close(<skiff_endpoint*>duty.onward)
    burden_add(resident.endpoint, -resident.size)
    endpoint_drop(resident.endpoint)
    free(resident.bytes)
    free(resident)
    atomic_add(&live().chains, -1)


cdef bint has_write_to_see(const Resident* resident) noexcept nogil:
    """A chain that is recalled still finishes with the writes that have landed."""
    return resident.entry.has_guards and not atomic_get(&resident.endpoint.error)


cdef void take_over(Resident* resident) noexcept nogil:
    """Its guards are up before those of the chain that it replaces go, so no write slips by."""
    cdef Endpoint* ep = resident.endpoint
    cdef double since = now()
    guards_start(&resident.guards, &resident.entry.stop)
    endpoint_lock(ep)
    triggered_started(ep)
    transmit_and_settle(ep)
    while triggered_stop(ep, resident.replaces) != NULL:
        endpoint_unlock(ep)
        nap(since)
        endpoint_lock(ep)
    endpoint_unlock(ep)


cdef int do_duties(Resident* resident, const int* stop) noexcept nogil:
    """Returns 1 if it got to the end."""
    cdef int at, result
    for at in range(resident.count):
        result = duty_do(resident.endpoint, &resident.duties[at], &resident.guards, stop)
        if atomic_get(&resident.entry.stop) and (result < 0 or not has_write_to_see(resident)):
            return result == 0 and at == resident.count - 1
        if result == -ENXIO and stop != NULL:  # it was there at the rehearsal
            result = fail(ESTALE, "one of the chain's windows has been closed")
        if result < 0:
            return fail(-result, "step %d of the chain, at the peer: %s", at + 1, last_error())
        if stop != NULL:
            guards_step_done(&resident.guards, &resident.duties[at])
    return 1


cdef void reside(void* context, int unused) noexcept nogil:
    cdef Resident* resident = <Resident*>context
    cdef Endpoint* ep = resident.endpoint
    cdef bint ended = False
    cdef bint is_last
    cdef int result
    take_over(resident)
    while not ended:
        is_last = atomic_get(&resident.entry.stop)
        result = do_duties(resident, &resident.entry.stop)
        resident.runs += result > 0
        ended = (result <= 0 or resident.runs == resident.times or is_last
                 or (atomic_get(&resident.entry.stop) and not has_write_to_see(resident)))
        endpoint_lock(ep)
        report(ep, resident.entry.id, resident.runs, ended, min(result, 0))
        if ended:
            triggered_remove(ep, &resident.entry)
            transmit_and_settle(ep)
        endpoint_unlock(ep)
    resident_free(resident)


cdef bint is_well_formed(const Step* step, size_t room, int position) noexcept nogil:
    if room < sizeof(Step) or position == SKIFF_MAX_STEPS:
        return False
    if (<uint64_t>step.own_pattern_size + step.frame.extra > room - sizeof(Step)
            or step.address[ADDRESS_TEXT - 1] or step.workspace[WORKSPACE_TEXT - 1]):
        return False
    if position == 0 or step.role == STEP_WAIT:
        return step.role == STEP_WAIT
    return step.frame.kind == SKIFF_WRITE or step.frame.kind == (
        SKIFF_READ if step.role == STEP_FORWARD else SKIFF_LAUNCH)


cdef int read_duties(Resident* resident) noexcept nogil:
    """With the lock."""
    cdef char* at = resident.bytes
    cdef char* end = at + resident.size
    cdef Duty* duty
    cdef int result = 0 if resident.size > 0 else protocol_error("an empty chain")
    while at < end and result == 0:
        if not is_well_formed(<Step*>at, end - at, resident.count):
            return protocol_error("a malformed chain")
        duty = &resident.duties[resident.count]
        resident.count += 1
        duty.step = <Step*>at
        at += sizeof(Step) + duty.step.own_pattern_size
        result = (pattern_read(<char*>(duty.step + 1), duty.step.own_pattern_size,
                               &duty.own_pattern)
                  or extras_read(&duty.step.frame, at, &duty.extras))
        if result == 0 and duty.extras.call != NULL:
            result = slot_kernel(resident.endpoint, duty.extras.call.slot, &duty.kernel)
        if duty.kernel != NULL:
            kernel_hold(duty.kernel)
        at += duty.step.frame.extra
    return result


cdef int dial(const Endpoint* ep, const Step* step, Endpoint** onward) noexcept nogil:
    cdef skiff_options options
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE_PEER, 0, NULL, 0)
    cdef skiff_settings* settings = NULL
    cdef int result = settings_resolve(ep.settings, &settings)
    if result < 0:
        return result
    memset(&options, 0, sizeof(options))
    options.size, options.settings = sizeof(options), settings
    options.greeting, options.greeting_length = SKIFF_FORWARDER, strlen(SKIFF_FORWARDER)
    if step.workspace[0]:
        result = skiff_settings_set(settings, "workspace", step.workspace)
    if ep.link.encrypted:
        result = result or skiff_settings_set(settings, "encrypt", "true")
    result = result or skiff_connect(step.address, &options, SKIFF_FOREVER,
                                     <skiff_endpoint**>onward)
    skiff_settings_free(settings)
    # Once this has come back, so have the announcements of its windows.
    return result or skiff_run(<skiff_endpoint*>onward[0], &fence, SKIFF_FOREVER)


cdef int connect_onward(Resident* resident) noexcept nogil:
    cdef Duty* duty
    cdef int at, result
    for at in range(resident.count):
        duty = &resident.duties[at]
        if duty.step.role != STEP_FORWARD:
            continue
        duty.onward = link_of_earlier(resident, duty) if duty.step.address[0] else resident.endpoint
        result = dial(resident.endpoint, duty.step, &duty.onward) if duty.onward == NULL else 0
        if result < 0:
            return fail(-result, "the peer cannot reach the third party: %s", last_error())
    return 0


cdef int check_welcome(const Endpoint* ep) noexcept nogil:
    cdef const Triggered* resident = ep.target.residents
    cdef int count = 0
    if not setting_number(ep.settings, "allow_kernels"):
        return fail(EPERM, "the peer does not keep chains; give it the setting allow_kernels, or "
                    "connect to `skiff serve`")
    while resident != NULL:
        count += 1
        resident = resident.next
    if count >= MAX_RESIDENTS:
        return fail(EDQUOT, "the peer keeps %d chains at a time for us; close one", MAX_RESIDENTS)
    return 0


cdef int settle_in(Resident* resident) noexcept nogil:
    cdef Endpoint* ep = resident.endpoint
    endpoint_lock(ep)
    cdef int result = check_welcome(ep) or read_duties(resident)
    endpoint_unlock(ep)
    result = (result or connect_onward(resident) or min(do_duties(resident, NULL), 0)
              or guards_plan(&resident.guards, ep, resident.duties, resident.count))
    resident.entry.has_guards = resident.guards.first != NULL
    endpoint_lock(ep)
    result = result or endpoint_error(ep) or crew_send(reside, resident, 0)
    if result == 0:
        triggered_add(ep, &resident.entry)
    else:
        triggered_stop(ep, resident.replaces)
        report(ep, resident.entry.id, 0, True, result)
    endpoint_unlock(ep)
    return result


cdef public int triggered_install(Endpoint* ep, const Frame* frame, char** extra) noexcept nogil:
    cdef char reason[MAX_REASON]
    cdef Resident* resident = <Resident*>calloc(1, sizeof(Resident))
    if resident == NULL:
        return fail_memory()
    atomic_add(&live().chains, 1)
    resident.endpoint = endpoint_hold(ep)
    resident.entry.id, resident.times = frame.offset, frame.value
    resident.replaces = frame.length if frame.length < resident.entry.id else 0
    resident.bytes, resident.size, extra[0] = extra[0], frame.extra, NULL
    burden_add(ep, resident.size)
    cdef int result = settle_in(resident)
    if result == 0:
        return 0
    snprintf(reason, sizeof(reason), "%s", last_error())
    resident_free(resident)
    return fail(-result, "%s", reason)
