"""Installs and runs the triggered chains that a peer sends.

Each runs on a thread of the pool, and ends with the peer's endpoint at the latest.
"""
from libc.errno cimport EDQUOT, ENXIO, EPERM, ESTALE
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memset, strcmp, strdup, strlen

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.settings.store cimport setting_number, settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.base.system cimport live, sleep_with_backoff
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.chain.guards cimport guards_end, guards_plan, guards_start, guards_step_done
from pyx.engine.chain.triggered_step cimport Guards, TriggeredStep, triggered_step_run
from pyx.engine.core.endpoint cimport CLOSE_GRACE, endpoint_error, peer_bytes_add, protocol_error
from pyx.engine.core.frame_codec cimport header_ext_read, layout_read
from pyx.engine.core.locks cimport check_locked, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_enqueue
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Endpoint, Op, Triggered
from pyx.engine.core.wire cimport (
    FRAME_CHAIN_STATUS, MAX_REASON, STEP_FORWARD, STEP_WAIT, WORKSPACE_TEXT, Frame, StepSpec,
)
from pyx.engine.progress.progress cimport send_and_release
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
from pyx.memory.layout cimport is_vectored

cdef const int MAX_TRIGGERED = 64

cdef struct InstalledChain:
    Triggered entry
    Endpoint* endpoint
    uint64_t times  # how often to run it; 0 for no limit
    uint64_t runs
    uint64_t replaces  # the chain that must end before this one runs
    char* bytes  # the request's header extension, which the steps point into
    size_t size
    int count
    TriggeredStep steps[SKIFF_MAX_STEPS]
    Guards guards


cdef void send_status(Endpoint* ep, uint64_t id, uint64_t runs, bint ended,
                      int result) noexcept nogil:
    """Sends the chain's status. It updates one that is still queued, so that none pile up."""
    check_locked(ep)
    cdef Op* op = ep.ops.queue.head
    if ep.error:
        return
    while op != NULL and not (op.kind == FRAME_CHAIN_STATUS and op.offset == id and not op.op):
        op = op.next
    if op == NULL:
        op = op_enqueue(ep, FRAME_CHAIN_STATUS)
    if op != NULL:
        op.offset, op.remote.length, op.op, op.operand.u64 = id, runs, ended, -result
        op.reason = strdup(last_error()) if result < 0 else NULL
        send_and_release(ep)


cdef Endpoint* earlier_endpoint(InstalledChain* chain, const TriggeredStep* step) noexcept nogil:
    """An earlier step's endpoint to the same third party."""
    cdef const TriggeredStep* earlier = chain.steps
    while earlier != step:
        if (earlier.onward != NULL and strcmp(earlier.spec.address, step.spec.address) == 0
                and strcmp(earlier.spec.workspace, step.spec.workspace) == 0):
            return <Endpoint*>earlier.onward
        earlier += 1
    return NULL


cdef void chain_free(InstalledChain* chain) noexcept nogil:
    cdef TriggeredStep* step = chain.steps + chain.count
    guards_end(&chain.guards)
    while step != chain.steps:
        step -= 1
        kernel_drop(step.kernel)
        if step.onward not in (NULL, chain.endpoint) and earlier_endpoint(chain, step) == NULL:
            skiff_shutdown(<skiff_endpoint*>step.onward, CLOSE_GRACE)
            skiff_close(<skiff_endpoint*>step.onward)
    peer_bytes_add(chain.endpoint, -chain.size)
    endpoint_drop(chain.endpoint)
    free(chain.bytes)
    free(chain)
    atomic_add(&live().chains, -1)


cdef bint must_drain_writes(const InstalledChain* chain) noexcept nogil:
    """A cancelled chain still runs for the writes that have landed in its guarded windows."""
    return chain.entry.has_guards and not atomic_get(&chain.endpoint.error)


cdef void replace_earlier(InstalledChain* chain) noexcept nogil:
    """Starts the new guards before it stops the old chain, so that no write goes unguarded."""
    cdef Endpoint* ep = chain.endpoint
    cdef double since = now()
    guards_start(&chain.guards, &chain.entry.stop)
    endpoint_lock(ep)
    triggered_started(ep)
    send_and_release(ep)
    while triggered_stop(ep, chain.replaces) != NULL:
        endpoint_unlock(ep)
        sleep_with_backoff(since)
        endpoint_lock(ep)
    endpoint_unlock(ep)


cdef int run_steps(InstalledChain* chain, const int* stop) noexcept nogil:
    """Runs the chain once, or with no `stop` makes a dry run. Returns 1 if it reached the end."""
    cdef int at, result
    for at in range(chain.count):
        result = triggered_step_run(chain.endpoint, &chain.steps[at], &chain.guards, stop)
        if atomic_get(&chain.entry.stop) and (result < 0 or not must_drain_writes(chain)):
            return result == 0 and at == chain.count - 1
        if result == -ENXIO and stop != NULL:  # the window existed in the dry run
            result = fail(ESTALE, "one of the chain's windows has been closed")
        if result < 0:
            return fail(-result, "step %d of the chain, at the peer: %s", at + 1, last_error())
        if stop != NULL:
            guards_step_done(&chain.guards, &chain.steps[at])
    return 1


cdef void run_chain(void* context, int unused) noexcept nogil:
    cdef InstalledChain* chain = <InstalledChain*>context
    cdef Endpoint* ep = chain.endpoint
    cdef bint ended = False
    cdef bint is_last
    cdef int result
    replace_earlier(chain)
    while not ended:
        is_last = atomic_get(&chain.entry.stop)
        result = run_steps(chain, &chain.entry.stop)
        chain.runs += result > 0
        ended = (result <= 0 or chain.runs == chain.times or is_last
                 or (atomic_get(&chain.entry.stop) and not must_drain_writes(chain)))
        endpoint_lock(ep)
        send_status(ep, chain.entry.id, chain.runs, ended, min(result, 0))
        if ended:
            triggered_remove(ep, &chain.entry)
            send_and_release(ep)
        endpoint_unlock(ep)
    chain_free(chain)


cdef bint is_well_formed(const StepSpec* spec, size_t remaining, int position) noexcept nogil:
    """`remaining` counts the chain's bytes from this step on. The first step must be a wait."""
    if remaining < sizeof(StepSpec) or position == SKIFF_MAX_STEPS:
        return False
    if (<uint64_t>spec.own_layout_size + spec.frame.ext > remaining - sizeof(StepSpec)
            or spec.address[ADDRESS_TEXT - 1] or spec.workspace[WORKSPACE_TEXT - 1]):
        return False
    if position == 0 or spec.role == STEP_WAIT:
        return spec.role == STEP_WAIT
    return (spec.frame.kind == SKIFF_WRITE
            or spec.frame.kind == (SKIFF_READ if spec.role == STEP_FORWARD else SKIFF_LAUNCH))


cdef int read_steps(InstalledChain* chain) noexcept nogil:
    check_locked(chain.endpoint)
    cdef char* at = chain.bytes
    cdef char* end = at + chain.size
    cdef TriggeredStep* step
    cdef int result = 0 if chain.size > 0 else protocol_error("an empty chain")
    while at < end and result == 0:
        if not is_well_formed(<StepSpec*>at, end - at, chain.count):
            return protocol_error("a malformed chain")
        step = &chain.steps[chain.count]
        chain.count += 1
        step.spec = <StepSpec*>at
        at += sizeof(StepSpec) + step.spec.own_layout_size
        result = (layout_read(<char*>(step.spec + 1), step.spec.own_layout_size, &step.own_layout)
                  or header_ext_read(&step.spec.frame, at, &step.fields))
        if result == 0 and is_vectored(step.fields.layout):
            result = protocol_error("a malformed chain")
        if result == 0 and step.fields.call != NULL:
            result = slot_kernel(chain.endpoint, step.fields.call.slot, &step.kernel)
        if step.kernel != NULL:
            kernel_hold(step.kernel)
        at += step.spec.frame.ext
    return result


cdef int connect_third_party(const Endpoint* ep, const StepSpec* spec,
                             Endpoint** onward) noexcept nogil:
    cdef skiff_options options
    cdef skiff_transfer fence = plain_transfer(SKIFF_FENCE_PEER, 0, NULL, 0)
    cdef skiff_settings* settings = NULL
    cdef int result = settings_resolve(ep.settings, &settings)
    if result < 0:
        return result
    memset(&options, 0, sizeof(options))
    options.size, options.settings = sizeof(options), settings
    options.greeting, options.greeting_length = SKIFF_FORWARDER, strlen(SKIFF_FORWARDER)
    if spec.workspace[0]:
        result = skiff_settings_set(settings, "workspace", spec.workspace)
    if ep.link.encrypted:
        result = result or skiff_settings_set(settings, "encrypt", "true")
    result = result or skiff_connect(spec.address, &options, SKIFF_FOREVER,
                                     <skiff_endpoint**>onward)
    skiff_settings_free(settings)
    # The announcements of its windows arrive before the fence's response.
    return result or skiff_run(<skiff_endpoint*>onward[0], &fence, SKIFF_FOREVER)


cdef int connect_forwards(InstalledChain* chain) noexcept nogil:
    cdef TriggeredStep* step
    cdef int at, result
    for at in range(chain.count):
        step = &chain.steps[at]
        if step.spec.role != STEP_FORWARD:
            continue
        step.onward = earlier_endpoint(chain, step) if step.spec.address[0] else chain.endpoint
        result = 0 if step.onward else connect_third_party(chain.endpoint, step.spec, &step.onward)
        if result < 0:
            return fail(-result, "the peer cannot reach the third party: %s", last_error())
    return 0


cdef int check_allowed(const Endpoint* ep) noexcept nogil:
    cdef const Triggered* chain = ep.target.triggered
    cdef int count = 0
    if not setting_number(ep.settings, "allow_kernels"):
        return fail(EPERM, "the peer does not keep chains; give it the setting allow_kernels, or "
                    "connect to `skiff serve`")
    while chain != NULL:
        count += 1
        chain = chain.next
    if count >= MAX_TRIGGERED:
        return fail(EDQUOT, "the peer keeps %d chains at a time for us; close one", MAX_TRIGGERED)
    return 0


cdef int start_chain(InstalledChain* chain) noexcept nogil:
    cdef Endpoint* ep = chain.endpoint
    endpoint_lock(ep)
    cdef int result = check_allowed(ep) or read_steps(chain)
    endpoint_unlock(ep)
    result = (result or connect_forwards(chain) or min(run_steps(chain, NULL), 0)
              or guards_plan(&chain.guards, ep, chain.steps, chain.count))
    chain.entry.has_guards = chain.guards.first != NULL
    endpoint_lock(ep)
    result = result or endpoint_error(ep) or thread_pool_run(run_chain, chain, 0)
    if result == 0:
        triggered_add(ep, &chain.entry)
    else:
        triggered_stop(ep, chain.replaces)
        send_status(ep, chain.entry.id, 0, True, result)
    endpoint_unlock(ep)
    return result


cdef public int triggered_install(Endpoint* ep, const Frame* frame, char** ext) noexcept nogil:
    cdef char reason[MAX_REASON]
    cdef InstalledChain* chain = <InstalledChain*>calloc(1, sizeof(InstalledChain))
    if chain == NULL:
        return fail_memory()
    atomic_add(&live().chains, 1)
    chain.endpoint = endpoint_hold(ep)
    chain.entry.id, chain.times = frame.offset, frame.value
    chain.replaces = frame.length if frame.length < chain.entry.id else 0
    chain.bytes, chain.size, ext[0] = ext[0], frame.ext, NULL
    peer_bytes_add(ep, chain.size)
    cdef int result = start_chain(chain)
    if result == 0:
        return 0
    snprintf(reason, sizeof(reason), "%s", last_error())
    chain_free(chain)
    return fail(-result, "%s", reason)
