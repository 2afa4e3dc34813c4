"""The steps that algorithms are made of: transfers between ranks, and waits that an abort ends.

Others only read our data or send what our own engine applies. So once a call has ended, not even a
rank that was frozen can change it. Such a rank may still read it, but its call then fails.
"""
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.engine.submit.request cimport plain_transfer
from pyx.group.core.abort cimport abort_check
from pyx.group.core.connections cimport group_endpoint
from pyx.group.core.deadline cimport deadline_interval, deadline_retry
from pyx.group.core.types cimport FOR_COLLECTIVES, Member, control_of
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_NOTIFY, SKIFF_READ, SKIFF_READABLE, SKIFF_RECV, SKIFF_SILENT,
    SKIFF_UNBOUNDED, SKIFF_WRITABLE, SKIFF_WRITE, skiff_completion, skiff_poll, skiff_post,
    skiff_register, skiff_remote_find, skiff_remote_info, skiff_request_done, skiff_request_free,
    skiff_request_length, skiff_request_wait, skiff_shutdown, skiff_transfer, skiff_window_close,
    skiff_window_shutdown, skiff_window_spec, skiff_window_wait, skiff_window_withdraw,
)


cdef enum:
    NAME_SIZE = 24

cdef const double RELEASE_TIMEOUT = 1


cdef skiff_endpoint* step_endpoint(Collective* coll, uint32_t rank) noexcept nogil:
    cdef skiff_endpoint* endpoint = NULL
    if coll.result == 0:
        coll.partner = rank
        coll.result = group_endpoint(&coll.deadline, rank, FOR_COLLECTIVES, &endpoint)
    return endpoint if coll.result == 0 else NULL


cdef bint step_retry(Collective* coll) noexcept nogil:
    cdef skiff_completion none
    if coll.result == 0 or not deadline_retry(&coll.deadline, &coll.result):
        return False
    group = coll.group
    if group.rank:  # This counts as waiting for rank 0, so we learn if it cannot relay an abort.
        skiff_poll(control_of(group, 0), &none, 1, 0)
    coll.result = abort_check(group)
    return coll.result == 0


cdef skiff_request* step_post(Collective* coll, uint32_t rank, unsigned kind, void* data,
                              uint64_t length) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(kind, 0, data, length)
    cdef skiff_request* request = NULL
    transfer.flags = SKIFF_UNBOUNDED | (SKIFF_AWAITED if kind == SKIFF_RECV else 0)
    endpoint = step_endpoint(coll, rank)
    if endpoint != NULL:
        coll.result = skiff_post(endpoint, &transfer, &request)
    return request


cdef uint64_t step_wait(Collective* coll, skiff_request* request) noexcept nogil:
    cdef bint waits = request != NULL and coll.result == 0
    while waits:
        coll.result = skiff_request_wait(request, 0 if skiff_request_done(request)
                                         else deadline_interval(&coll.deadline))
        waits = step_retry(coll)
    cdef uint64_t length = skiff_request_length(request)
    if coll.result < 0 and request != NULL:
        coll.abandoned[coll.abandoned[0] != NULL] = request
    else:
        skiff_request_free(request)
    return length


cdef void name_window(Collective* coll, char* name) noexcept nogil:
    snprintf(name, NAME_SIZE, "%lu", coll.group.calls)


cdef void step_register(Collective* coll, uint32_t rank) noexcept nogil:
    cdef Member* member = &coll.group.members[rank]
    cdef skiff_window_spec spec
    cdef char name[NAME_SIZE]
    endpoint = step_endpoint(coll, rank)
    if endpoint == NULL or member.window != NULL:
        return
    name_window(coll, name)
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.name, spec.access = sizeof(spec), name, SKIFF_READABLE | SKIFF_WRITABLE
    spec.memory, spec.length, spec.place = coll.call.data, coll.call.length, coll.call.place
    coll.result = skiff_register(endpoint, &spec, &member.window)
    if coll.result == 0:
        member.their_offset, member.acks_due = 0, 0
        member.next_registered, coll.registered = coll.registered, member


cdef uint64_t step_find_window(Collective* coll, uint32_t rank, const char* name) noexcept nogil:
    cdef skiff_remote_info info
    endpoint = step_endpoint(coll, rank)
    cdef bint waits = endpoint != NULL
    while waits:
        info.size = sizeof(info)
        # With no time at all it would ask the peer, and give up for good.
        coll.result = skiff_remote_find(endpoint, name,
                                        max(deadline_interval(&coll.deadline), 1e-6), &info)
        waits = step_retry(coll)
    return info.offset if coll.result == 0 else 0


cdef void transfer_block(Collective* coll, uint32_t rank, Block block, unsigned kind,
                         unsigned flags) noexcept nogil:
    """First waits until that rank has registered its data with us."""
    cdef Member* member = &coll.group.members[rank]
    cdef char name[NAME_SIZE]
    cdef skiff_request* request = NULL
    step_register(coll, rank)
    endpoint = step_endpoint(coll, rank)
    if member.their_offset == 0:
        name_window(coll, name)
        member.their_offset = step_find_window(coll, rank, name)
    if coll.result < 0:
        return
    cdef skiff_transfer transfer = plain_transfer(kind, member.their_offset + block.start,
                                                  <char*>coll.call.data + block.start, block.length)
    transfer.place = coll.call.place if block.length else NULL
    transfer.flags = flags | SKIFF_UNBOUNDED
    if flags & SKIFF_SILENT:
        coll.result = skiff_post(endpoint, &transfer, NULL)
        return
    if kind == SKIFF_WRITE:
        transfer.op, transfer.type = coll.call.op, coll.call.type
    coll.result = skiff_post(endpoint, &transfer, &request)
    step_wait(coll, request)


cdef void step_reduce(Collective* coll, uint32_t rank, Block block) noexcept nogil:
    transfer_block(coll, rank, block, SKIFF_WRITE, SKIFF_NOTIFY | SKIFF_AWAITED)


cdef void step_read(Collective* coll, uint32_t rank, Block block) noexcept nogil:
    transfer_block(coll, rank, block, SKIFF_READ, SKIFF_AWAITED)


cdef void step_signal(Collective* coll, uint32_t rank) noexcept nogil:
    transfer_block(coll, rank, Block(0, 0), SKIFF_WRITE, SKIFF_NOTIFY | SKIFF_SILENT)


cdef void wait_signals(Collective* coll, Member* member, unsigned count) noexcept nogil:
    while count and coll.result == 0:
        coll.partner = member - member.group.members
        coll.result = skiff_window_wait(member.window, deadline_interval(&coll.deadline))
        count -= coll.result == 0
        step_retry(coll)
    member.acks_due = 0


cdef void step_wait_signal(Collective* coll, uint32_t rank) noexcept nogil:
    step_register(coll, rank)
    wait_signals(coll, &coll.group.members[rank], coll.group.members[rank].acks_due + 1)


cdef void step_pull(Collective* coll, uint32_t rank, Block block) noexcept nogil:
    step_wait_signal(coll, rank)
    step_read(coll, rank, block)
    step_signal(coll, rank)


cdef void step_expect_ack(Collective* coll, uint32_t rank) noexcept nogil:
    coll.group.members[rank].acks_due += 1


cdef void step_wait_acks(Collective* coll) noexcept nogil:
    cdef Member* member = coll.registered
    while member != NULL:
        wait_signals(coll, member, member.acks_due)
        member = member.next_registered


cdef void step_release(Collective* coll) noexcept nogil:
    """After a success no rank still uses the windows, so only those on a device need a wait."""
    cdef Member* member = coll.registered
    while member != NULL:
        if coll.result < 0:
            skiff_shutdown(member.connections[<int>FOR_COLLECTIVES].open, 0)
        skiff_window_withdraw(member.window, 0)
        member = member.next_registered
    skiff_request_free(coll.abandoned[0])
    skiff_request_free(coll.abandoned[1])
    while coll.registered != NULL:
        member, coll.registered = coll.registered, coll.registered.next_registered
        if coll.result < 0 or coll.call.place != NULL:
            skiff_window_shutdown(member.window, RELEASE_TIMEOUT)
        skiff_window_close(member.window)
        member.window = NULL
