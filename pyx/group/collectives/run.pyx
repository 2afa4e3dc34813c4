"""skiff_group.h's collectives: checks a call, runs it, and aborts the group if it fails."""
from libc.errno cimport (
    EBADF, EBUSY, ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINTR, EINVAL, EPROTO, ESTALE,
    ETIMEDOUT,
)
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.base.errors cimport fail, last_error, struct_import
from pyx.base.system cimport deadline_after
from pyx.fused.ops.builtin cimport op_is_fused, type_is_float8, type_size
from pyx.group.collectives.doubling cimport collective_name, recursive_doubling
from pyx.group.collectives.large cimport run_large
from pyx.group.collectives.steps cimport step_release
from pyx.group.core.abort cimport abort_check, abort_request, describe_loss, group_check
from pyx.group.core.types cimport CONTROL_TEXT, Collective, Deadline, Group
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
                                             and not type_is_float8(call.type)
                                             and call.length % type_size(call.type) == 0):
        return fail(EINVAL, "an allreduce needs an op, a type, and whole elements of it")
    return 0


cdef int abort_collective(Collective* coll) noexcept nogil:
    cdef Group* group = coll.group
    cdef char reason[CONTROL_TEXT]
    cdef const char* name = collective_name(coll.call.kind)
    cdef bint is_partner_lost = -coll.result in (ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH,
                                                 EPROTO, ESTALE)
    if is_partner_lost:
        describe_loss(coll.partner, reason)
    elif -coll.result in (ETIMEDOUT, EINTR):
        snprintf(reason, sizeof(reason), "rank %u %s in %s, waiting for rank %u", group.rank,
                 "was interrupted" if coll.result == -EINTR else "timed out", name, coll.partner)
    else:
        snprintf(reason, sizeof(reason), "rank %u failed in %s: %.400s", group.rank, name,
                 last_error())
    if not atomic_get(&group.closing):
        abort_request(group, reason)
    step_release(coll)
    if atomic_get(&group.closing):
        return fail(EBADF, "the group is closed")
    return abort_check(group) if is_partner_lost else fail(-coll.result, "%s", reason)


cdef int run_collective(Collective* coll) noexcept nogil:
    if not recursive_doubling(coll):
        run_large(coll)
    if coll.result < 0 and not coll.is_mismatch:
        return abort_collective(coll)
    if coll.registered != NULL:
        step_release(coll)
    coll.group.calls += 1
    return coll.result


cdef public int skiff_group_run(skiff_group* handle, const skiff_collective* given,
                                double timeout) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef Collective coll
    memset(&coll, 0, sizeof(coll))
    cdef int result = (group_check(group) or struct_import(&coll.call, sizeof(coll.call), given)
                       or check_call(group, &coll.call) or abort_check(group))
    if result < 0 or group.size == 1:
        return result
    if atomic_swap(&group.busy, True):
        return fail(EBUSY, "another collective of this group is under way; make one call at a time")
    coll.group, coll.deadline = group, Deadline(group, deadline_after(timeout))
    result = run_collective(&coll)
    atomic_publish(&group.busy, False)
    return result


cdef int run_on_host(skiff_group* group, unsigned kind, void* data, uint64_t length, unsigned type,
                     unsigned op, uint32_t root) noexcept nogil:
    cdef skiff_collective call = skiff_collective(
        sizeof(skiff_collective), kind, op, type, root, data, length, NULL, 0, NULL, NULL)
    return skiff_group_run(group, &call, SKIFF_FOREVER)


cdef public int skiff_barrier(skiff_group* group) noexcept nogil:
    return run_on_host(group, SKIFF_BARRIER, NULL, 0, 0, 0, 0)


cdef public int skiff_broadcast(skiff_group* group, void* data, uint64_t length,
                                uint32_t root) noexcept nogil:
    return run_on_host(group, SKIFF_BROADCAST, data, length, 0, 0, root)


cdef public int skiff_allgather(skiff_group* group, void* data, uint64_t length) noexcept nogil:
    return run_on_host(group, SKIFF_ALLGATHER, data, length, 0, 0, 0)


cdef public int skiff_allreduce(skiff_group* group, void* data, uint64_t length, unsigned type,
                                unsigned op) noexcept nogil:
    return run_on_host(group, SKIFF_ALLREDUCE, data, length, type, op, 0)
