"""skiff_group.h's collectives: checks a call, runs it, and finds the cause if it fails."""
from libc.errno cimport (
    EBADF, EBUSY, ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINTR, EINVAL, EPROTO, ESTALE,
    ETIMEDOUT,
)
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.base.errors cimport fail, last_error, struct_import
from pyx.base.system cimport deadline_after
from pyx.fused.ops.builtin cimport op_is_fused, type_size
from pyx.group.agreement cimport agree, collective_name
from pyx.group.bulk cimport move_in_bulk
from pyx.group.membership cimport group_check
from pyx.group.model cimport WORD_TEXT, Group, Run
from pyx.group.steps cimport let_go
from pyx.group.verdicts cimport describe_loss, verdict_check, verdict_seek
from pyx.includes.api cimport SKIFF_FOREVER, SKIFF_MAX_DIMS
from pyx.includes.atomic cimport atomic_get, atomic_publish, atomic_swap
from pyx.includes.group_api cimport (
    SKIFF_ALLGATHER, SKIFF_ALLREDUCE, SKIFF_BARRIER, SKIFF_BROADCAST, skiff_collective, skiff_group,
)


cdef int check_call(const Group* group, skiff_collective* call) noexcept nogil:
    """Also clears the fields that do not apply, so that ranks need not agree on them."""
    if not SKIFF_BARRIER <= call.kind <= SKIFF_ALLREDUCE:
        return fail(EINVAL, "%u is no kind of collective", call.kind)
    if call.kind == SKIFF_BARRIER:
        call.length, call.type, call.ndim, call.dtype = 0, 0, 0, NULL
    call.op = call.op if call.kind == SKIFF_ALLREDUCE else 0
    call.root = call.root if call.kind == SKIFF_BROADCAST else 0
    if call.data == NULL and call.place == NULL and call.length:
        return fail(EINVAL, "the collective's data is NULL")
    if call.ndim > SKIFF_MAX_DIMS or (call.ndim and call.shape == NULL):
        return fail(EINVAL, "a collective's shape has %d dimensions at most", SKIFF_MAX_DIMS)
    if call.root >= group.size:
        return fail(EINVAL, "a group of %u has no rank %u to be the root", group.size, call.root)
    if call.kind == SKIFF_ALLGATHER and call.length % group.size:
        return fail(EINVAL, "%lu bytes make no equal parts for %u ranks", call.length, group.size)
    if call.kind == SKIFF_ALLREDUCE and not (op_is_fused(call.op) and type_size(call.type)
                                             and call.length % type_size(call.type) == 0):
        return fail(EINVAL, "an allreduce needs an op, a type, and whole elements of it")
    return 0


cdef int give_up(Run* run) noexcept nogil:
    cdef Group* group = run.patience.group
    cdef char reason[WORD_TEXT]
    cdef const char* name = collective_name(run.call.kind)
    cdef bint is_theirs = -run.result in (ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EPROTO,
                                          ESTALE)
    if is_theirs:
        describe_loss(run.partner, reason)
    elif -run.result in (ETIMEDOUT, EINTR):
        snprintf(reason, sizeof(reason), "rank %u %s in %s, waiting for rank %u", group.rank,
                 "was interrupted" if run.result == -EINTR else "timed out", name, run.partner)
    else:
        snprintf(reason, sizeof(reason), "rank %u failed in %s: %.400s", group.rank, name,
                 last_error())
    if not atomic_get(&group.closing):
        verdict_seek(group, reason)
    let_go(run)
    if atomic_get(&group.closing):
        return fail(EBADF, "the group is closed")
    return verdict_check(group) if is_theirs else fail(-run.result, "%s", reason)


cdef int carry_out(Run* run) noexcept nogil:
    if not agree(run):
        move_in_bulk(run)
    if run.result < 0 and not run.quarrelled:
        return give_up(run)
    if run.met != NULL:
        let_go(run)
    run.patience.group.calls += 1
    return run.result


cdef public int skiff_group_run(skiff_group* handle, const skiff_collective* given,
                                double timeout) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef Run run
    memset(&run, 0, sizeof(run))
    cdef int result = (group_check(group) or struct_import(&run.call, sizeof(run.call), given)
                       or check_call(group, &run.call) or verdict_check(group))
    if result < 0 or group.size == 1:
        return result
    if atomic_swap(&group.busy, True):
        return fail(EBUSY, "another collective of this group is under way; make one call at a time")
    run.patience.group, run.patience.deadline = group, deadline_after(timeout)
    result = carry_out(&run)
    atomic_publish(&group.busy, False)
    return result


cdef int run_plainly(skiff_group* group, unsigned kind, void* data, uint64_t length, unsigned type,
                     unsigned op, uint32_t root) noexcept nogil:
    cdef skiff_collective call = skiff_collective(
        sizeof(skiff_collective), kind, op, type, root, data, length, NULL, 0, NULL, NULL)
    return skiff_group_run(group, &call, SKIFF_FOREVER)


cdef public int skiff_barrier(skiff_group* group) noexcept nogil:
    return run_plainly(group, SKIFF_BARRIER, NULL, 0, 0, 0, 0)


cdef public int skiff_broadcast(skiff_group* group, void* data, uint64_t length,
                                uint32_t root) noexcept nogil:
    return run_plainly(group, SKIFF_BROADCAST, data, length, 0, 0, root)


cdef public int skiff_allgather(skiff_group* group, void* data, uint64_t length) noexcept nogil:
    return run_plainly(group, SKIFF_ALLGATHER, data, length, 0, 0, 0)


cdef public int skiff_allreduce(skiff_group* group, void* data, uint64_t length, unsigned type,
                                unsigned op) noexcept nogil:
    return run_plainly(group, SKIFF_ALLREDUCE, data, length, type, op, 0)
