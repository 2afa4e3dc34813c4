"""skiff.h's calls that build a chain, and that wait for or cancel a triggered chain at the peer."""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from pyx.base.errors cimport fail, fail_memory, struct_import
from pyx.base.fork cimport current_generation
from pyx.base.system cimport deadline_after, live
from pyx.engine.batch.plan cimport plan_drop
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.locks cimport check_locked, endpoint_enter, endpoint_lock, endpoint_unlock
from pyx.engine.core.op cimport op_discard
from pyx.engine.core.references cimport endpoint_drop, endpoint_hold
from pyx.engine.core.types cimport Chain, ChainStep, Endpoint
from pyx.engine.core.validate cimport LABEL_SIZE, window_label
from pyx.engine.core.wire cimport STEP_FORWARD, STEP_WAIT
from pyx.engine.initiator.triggered cimport chain_cancel, chain_forget
from pyx.engine.progress.progress cimport drain_and_release, send_and_release
from pyx.engine.progress.wait cimport wait_until
from pyx.engine.submit.chain_steps cimport chain_check_peer_window, plan_for
from pyx.engine.submit.prepare cimport op_check, op_prepare
from pyx.includes.api cimport (
    SKIFF_BATCH, SKIFF_FENCE, SKIFF_LAUNCH, SKIFF_LISTENER_OFFSETS, SKIFF_MAX_STEPS, SKIFF_READ,
    SKIFF_WRITE, skiff_chain, skiff_endpoint, skiff_forward, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add

cdef struct RunTarget:
    const Chain* chain
    uint64_t runs


cdef int chain_enter(const Chain* chain) noexcept nogil:
    if chain == NULL:
        return fail(EINVAL, "the chain is NULL")
    return endpoint_enter(<Endpoint*>chain.endpoint)


cdef public int skiff_chain_new(skiff_endpoint* endpoint, skiff_chain** out) noexcept nogil:
    cdef Endpoint* ep = <Endpoint*>endpoint
    cdef int result = endpoint_enter(ep) if out != NULL else fail(EINVAL, "the chain needs a place")
    if result < 0:
        return result
    endpoint_unlock(ep)
    cdef Chain* chain = <Chain*>calloc(1, sizeof(Chain))
    if chain == NULL:
        return fail_memory()
    chain.endpoint = endpoint_hold(ep)
    atomic_add(&live().chains, 1)
    out[0] = <skiff_chain*>chain
    return 0


cdef void step_discard(ChainStep* step) noexcept nogil:
    op_discard(&step.prepared)
    plan_drop(step.plan)


cdef int append_and_unlock(Chain* chain, ChainStep* step, int result) noexcept nogil:
    """Takes over the step, or discards it if `result` is an error. Unlocks the endpoint."""
    check_locked(chain.endpoint)
    cdef ChainStep* steps = NULL
    if result == 0 and chain.count == SKIFF_MAX_STEPS:
        result = fail(EINVAL, "a chain may have %d steps; split it", SKIFF_MAX_STEPS)
    if result == 0:
        steps = <ChainStep*>realloc(chain.steps, (chain.count + 1) * sizeof(ChainStep))
        result = fail_memory() if steps == NULL else 0
    if result == 0:
        step.prepared.target = NULL
        steps[chain.count] = step[0]
        chain.steps, chain.count = steps, chain.count + 1
    else:
        step_discard(step)
    endpoint_unlock(chain.endpoint)
    return result


cdef public int skiff_chain_add(skiff_chain* handle, const skiff_transfer* given) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef skiff_transfer transfer
    cdef ChainStep step
    cdef int result = struct_import(&transfer, sizeof(transfer), given) or chain_enter(chain)
    if result < 0:
        return result
    memset(&step, 0, sizeof(step))
    if transfer.kind == SKIFF_BATCH:
        result = (endpoint_error(chain.endpoint)
                  or plan_for(chain.endpoint, transfer.batch, &step.plan))
        if result == 0:
            atomic_add(&step.plan.references, 1)
    elif transfer.kind >= SKIFF_FENCE and transfer.kind != SKIFF_LAUNCH:
        result = fail(EINVAL, "a step is a transfer on a window, a batch or a launch")
    return append_and_unlock(chain, &step, result or endpoint_error(chain.endpoint)
                             or op_prepare(&step.prepared, chain.endpoint, &transfer)
                             or op_check(&step.prepared))


cdef public int skiff_chain_add_wait(skiff_chain* handle, uint64_t window,
                                     uint64_t offset) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef ChainStep step
    cdef int result = chain_enter(chain)
    if result < 0:
        return result
    memset(&step, 0, sizeof(step))
    step.spec.role, step.own_window, step.spec.own_offset = STEP_WAIT, window, offset
    return append_and_unlock(chain, &step, chain_check_peer_window(chain.endpoint, &step))


cdef int check_third_party(ChainStep* step, const skiff_forward* forward) noexcept nogil:
    """Checks a forward against our own endpoint to its destination, and notes that address."""
    cdef Endpoint* third = <Endpoint*>forward.third
    cdef char label[LABEL_SIZE]
    cdef int result = endpoint_enter(third)
    if result < 0:
        return result
    step.prepared.endpoint = third
    result = endpoint_error(third) or op_check(&step.prepared)
    if result == 0 and step.prepared.offset < SKIFF_LISTENER_OFFSETS:
        result = fail(EINVAL, "the node cannot reach window %s, which is ours alone; its owner "
                      "must register it with the listener",
                      window_label(&step.prepared.target.info, label))
    if snprintf(step.spec.address, sizeof(step.spec.address),
                "%s", forward.address if forward.address != NULL and forward.address[0]
                else <const char*>third.conn.peer_address) >= <int>sizeof(step.spec.address):
        result = fail(EINVAL, "the third party's address is too long")
    memcpy(step.spec.workspace, third.conn.workspace, sizeof(step.spec.workspace))
    endpoint_unlock(third)
    return result


cdef public int skiff_chain_add_forward(skiff_chain* handle, const skiff_forward* given_forward,
                                        const skiff_transfer* given) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef skiff_forward forward
    cdef skiff_transfer transfer
    cdef ChainStep step
    if (struct_import(&forward, sizeof(forward), given_forward) < 0
            or struct_import(&transfer, sizeof(transfer), given) < 0):
        return -EINVAL
    if transfer.kind != SKIFF_WRITE and transfer.kind != SKIFF_READ:
        return fail(EINVAL, "a forward is a write or a read")
    memset(&step, 0, sizeof(step))
    step.spec.role = STEP_FORWARD
    step.own_window, step.spec.own_offset = forward.window, forward.offset
    transfer.local, transfer.place = &step, NULL  # a placeholder for the peer's own memory
    cdef int result = op_prepare(&step.prepared, NULL, &transfer)
    if result == 0 and forward.third != NULL:
        result = check_third_party(&step, &forward)
    result = result or chain_enter(chain)
    if result < 0:
        op_discard(&step.prepared)
        return result
    return append_and_unlock(chain, &step, chain_check_peer_window(chain.endpoint, &step))


cdef bint has_run_enough(Endpoint* ep, void* context) noexcept nogil:
    cdef const RunTarget* wanted = <RunTarget*>context
    return wanted.chain.runs >= wanted.runs or wanted.chain.ended or ep.error


cdef public int64_t skiff_chain_wait(skiff_chain* handle, uint64_t times,
                                     double timeout) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef RunTarget wanted = RunTarget(chain, times)
    cdef int64_t result = chain_enter(chain)
    if result < 0:
        return result
    cdef Endpoint* ep = chain.endpoint
    drain_and_release(ep)
    result = (wait_until(ep, has_run_enough, &wanted, deadline_after(timeout)) if chain.id
              else fail(EINVAL, "the chain is not installed at the peer"))
    if result == 0 and chain.error and (chain.runs < times or times == 0):
        result = fail(chain.error, "%s", chain.reason)
    elif result == 0:
        result = <int64_t>chain.runs if chain.ended or chain.runs >= times else endpoint_error(ep)
    endpoint_unlock(ep)
    return result


cdef public int skiff_chain_recall(skiff_chain* handle) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef int result = chain_enter(chain)
    if result == 0:
        chain_cancel(chain)
        send_and_release(chain.endpoint)
        endpoint_unlock(chain.endpoint)
    return result


cdef public void skiff_chain_free(skiff_chain* handle) noexcept nogil:
    cdef Chain* chain = <Chain*>handle
    cdef int at
    if chain == NULL or chain.endpoint.generation != current_generation():
        return
    cdef Endpoint* ep = chain.endpoint
    endpoint_lock(ep)
    if chain.id:
        chain_forget(chain)
        send_and_release(ep)
    endpoint_unlock(ep)
    for at in range(chain.count):
        step_discard(&chain.steps[at])
    free(chain.steps)
    free(chain.reason)
    free(chain)
    atomic_add(&live().chains, -1)
    endpoint_drop(ep)
