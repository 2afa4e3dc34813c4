"""Recursive doubling, with which every collective starts, whatever its kind.

So ranks whose calls differ still exchange messages, and all learn of the mismatch. Small data goes
along eagerly, and that is the whole collective. Messages merge in rank order, so all ranks get the
same bits.
"""
from libc.errno cimport EINVAL, EPROTO
from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, memset, strlen

from pyx.base.errors cimport fail
from pyx.fused.ops.builtin cimport fused_apply, type_name, type_size
from pyx.group.collectives.schedule cimport (
    Schedule, is_paired, partner_at, partners_of, rounds_of, schedule_of,
)
from pyx.group.collectives.shm_channel cimport shm_channel_open, shm_channel_recv, shm_channel_send
from pyx.group.collectives.steps cimport step_post, step_wait
from pyx.group.core.types cimport CONTROL_TEXT, MAX_EAGER, MAX_MESSAGE, MAX_PARTNERS, Group
from pyx.includes.api cimport SKIFF_RECV, SKIFF_SEND, skiff_device_copy
from pyx.includes.group_api cimport (
    SKIFF_ALLGATHER, SKIFF_ALLREDUCE, SKIFF_BARRIER, SKIFF_BROADCAST, skiff_collective,
)


cdef enum:
    SHOWN_DIMS = 3
    CALL_TEXT = 200

cdef struct Signature:
    uint8_t kind, op, type, ndim
    uint32_t root
    uint64_t length
    uint64_t rest  # a checksum of the further dimensions and the dtype
    uint64_t shape[SHOWN_DIMS]

cdef struct Message:  # its payload follows
    Signature signature
    uint32_t rank  # one that made that call
    uint16_t is_mismatch  # and then the payload describes it
    uint16_t needs_windows
    uint64_t length


cdef inline char* payload_of(Message* message) noexcept nogil:
    return <char*>(message + 1)


cdef const char* collective_name(unsigned kind) noexcept nogil:
    cdef const char** names = ["barrier", "broadcast", "allgather", "allreduce"]
    return names[(kind - SKIFF_BARRIER) % 4]


cdef void make_signature(Signature* signature, const skiff_collective* call) noexcept nogil:
    cdef size_t at
    memset(signature, 0, sizeof(Signature))
    signature.kind, signature.op, signature.type = call.kind, call.op, call.type
    signature.root, signature.length, signature.ndim = call.root, call.length, max(call.ndim, 1u)
    signature.shape[0] = call.length // (type_size(call.type) or 1)
    for at in range(call.ndim):
        if at < SHOWN_DIMS:
            signature.shape[at] = call.shape[at]
        else:
            signature.rest = 1000003 * signature.rest + call.shape[at]
    for at in range(strlen(call.dtype) if call.dtype != NULL else 0):
        signature.rest = 1000003 * signature.rest + call.dtype[at]


cdef void describe(const Signature* call, char* text) noexcept nogil:
    cdef const char** ops = ["max", "sum", "prod", "min"]
    cdef int at, used = snprintf(text, CALL_TEXT, "%s", collective_name(call.kind))
    if call.kind == SKIFF_BARRIER:
        return
    if call.kind == SKIFF_ALLREDUCE:
        used += snprintf(text + used, CALL_TEXT - used, " by %s", ops[call.op % 4])
    elif call.kind == SKIFF_BROADCAST:
        used += snprintf(text + used, CALL_TEXT - used, " from rank %u", call.root)
    if type_size(call.type):
        used += snprintf(text + used, CALL_TEXT - used, " on %s ", type_name(call.type))
    else:
        used += snprintf(text + used, CALL_TEXT - used, " on %lu bytes ", call.length)
    for at in range(min(<int>call.ndim, <int>SHOWN_DIMS)):
        used += snprintf(text + used, CALL_TEXT - used, ", %lu" if at else "[%lu", call.shape[at])
    snprintf(text + used, CALL_TEXT - used, ", ...]" if call.ndim > SHOWN_DIMS else "]")


cdef void set_mismatch(Message* lower, const Message* higher) noexcept nogil:
    cdef char one[CALL_TEXT]
    cdef char other[CALL_TEXT]
    describe(&lower.signature, one)
    describe(&higher.signature, other)
    lower.is_mismatch, lower.length = True, snprintf(
        payload_of(lower), CONTROL_TEXT, "rank %u called %s, but rank %u called %s%s", lower.rank,
        one, higher.rank, other,
        "" if memcmp(one, other, strlen(one) + 1) else " of another dtype or shape")


cdef int merge(Message* lower, Message* higher) noexcept nogil:
    cdef const Signature* call = &lower.signature
    cdef bint reduces = call.kind == SKIFF_ALLREDUCE
    lower.needs_windows |= higher.needs_windows
    if lower.is_mismatch:
        pass
    elif higher.is_mismatch:
        memcpy(lower, higher, sizeof(Message) + higher.length)
    elif memcmp(call, &higher.signature, sizeof(Signature)):
        set_mismatch(lower, higher)
    elif lower.length != higher.length if reduces else lower.length + higher.length > MAX_EAGER:
        return fail(EPROTO, "it broke the protocol")
    elif reduces:
        fused_apply(call.op, call.type, payload_of(lower), type_size(call.type), payload_of(higher),
                    lower.length // type_size(call.type), NULL)
    else:  # only the root has anything to broadcast
        memcpy(payload_of(lower) + lower.length, payload_of(higher), higher.length)
        lower.length += higher.length
    return 0


cdef void swap_messages(Group* group) noexcept nogil:
    group.messages[0], group.messages[1] = group.messages[1], group.messages[0]


cdef void exchange(Collective* coll, uint32_t rank, bint sends, bint receives) noexcept nogil:
    """Ours is the first of the group's messages, and theirs goes to the second."""
    cdef Message* ours = <Message*>coll.group.messages[0]
    cdef Message* theirs = <Message*>coll.group.messages[1]
    cdef uint64_t length = sizeof(Message) + ours.length
    if coll.group.members[rank].channel.buffer == NULL:
        sending = step_post(coll, rank, SKIFF_SEND, ours, length) if sends else NULL
        if receives:
            length = step_wait(coll, step_post(coll, rank, SKIFF_RECV, theirs, MAX_MESSAGE))
        step_wait(coll, sending)
    else:
        if sends:
            shm_channel_send(coll, rank, ours, length)
        received = shm_channel_recv(coll, rank, &length) if receives else NULL
        if received != NULL:
            memcpy(theirs, received, length)
    if receives and coll.result == 0 and (length < sizeof(Message)
                                          or length - sizeof(Message) != theirs.length):
        coll.result = fail(EPROTO, "it broke the protocol")


cdef void exchange_and_merge(Collective* coll, uint32_t rank, bint sends) noexcept nogil:
    cdef Group* group = coll.group
    exchange(coll, rank, sends, True)
    if rank < group.rank:
        swap_messages(group)
    coll.result = coll.result or merge(<Message*>group.messages[0], <Message*>group.messages[1])


cdef void run_rounds(Collective* coll, Schedule schedule) noexcept nogil:
    cdef uint32_t rank = coll.group.rank, distance = 1
    if is_paired(schedule, rank) and rank % 2:
        exchange(coll, rank - 1, True, True)
        swap_messages(coll.group)
        return
    if is_paired(schedule, rank):
        exchange_and_merge(coll, rank + 1, False)
    while distance < schedule.pof2:
        exchange_and_merge(coll, partner_at(schedule, rank, distance), True)
        distance *= 2
    if is_paired(schedule, rank):
        exchange(coll, rank + 1, True, False)


cdef int copy_in(const skiff_collective* call, const Group* group, Message* message) noexcept nogil:
    cdef bint gathers = call.kind == SKIFF_ALLGATHER
    if call.kind == SKIFF_BROADCAST and call.root != group.rank:
        return 0
    message.length = call.length // group.size if gathers else call.length
    cdef const char* ours = <char*>call.data + (group.rank * message.length if gathers else 0)
    if call.place != NULL:
        return skiff_device_copy(NULL, payload_of(message), call.place, ours, message.length)
    memcpy(payload_of(message), ours, message.length)
    return 0


cdef int copy_out(const skiff_collective* call, Message* message) noexcept nogil:
    if message.length != call.length:
        return fail(EPROTO, "it broke the protocol")
    if call.place != NULL:
        return skiff_device_copy(call.place, call.data, NULL, payload_of(message), message.length)
    memcpy(call.data, payload_of(message), message.length)
    return 0


cdef void connect_partners(Collective* coll, Schedule schedule) noexcept nogil:
    cdef Group* group = coll.group
    cdef uint32_t partners[MAX_PARTNERS]
    cdef unsigned at
    for at in range(partners_of(schedule, group.rank, partners)):
        group.has_remote_partner |= not shm_channel_open(coll, partners[at])
    group.has_partners = True


cdef bint recursive_doubling(Collective* coll) noexcept nogil:
    cdef Group* group = coll.group
    cdef const skiff_collective* call = &coll.call
    cdef Schedule schedule = schedule_of(group.size)
    cdef Message* message = <Message*>group.messages[0]
    # An allgather's messages grow as they go, and the others' are whole in every round.
    cdef uint32_t copies = 1 if call.kind == SKIFF_ALLGATHER else rounds_of(schedule)
    cdef bint is_eager = 0 < call.length <= <uint64_t>MAX_EAGER // copies
    make_signature(&message.signature, call)
    message.rank, message.is_mismatch, message.length = group.rank, False, 0
    coll.result = copy_in(call, group, message) if is_eager else 0
    if not group.has_partners:
        connect_partners(coll, schedule)
    message.needs_windows = group.has_remote_partner or call.place != NULL
    run_rounds(coll, schedule)
    message = <Message*>group.messages[0]
    coll.needs_windows = coll.result == 0 and message.needs_windows
    if coll.result == 0 and message.is_mismatch:
        coll.is_mismatch = True
        coll.result = fail(EINVAL, "the ranks disagree: %.*s", <int>message.length,
                           payload_of(message))
    elif coll.result == 0 and is_eager:
        coll.result = copy_out(call, message)
    return is_eager or call.length == 0 or coll.result < 0


cdef void closing_barrier(Collective* coll) noexcept nogil:
    if coll.result == 0:
        (<Message*>coll.group.messages[0]).length = 0
        run_rounds(coll, schedule_of(coll.group.size))
