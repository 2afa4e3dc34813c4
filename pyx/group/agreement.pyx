"""Every collective starts with the same exchanges, by recursive doubling, whatever it is.

Ranks that disagree so meet all the same, and all learn of it. Small data goes along, and that is
the whole collective. Two notes are always merged lower ranks first, so all get the same bits.
"""
from libc.errno cimport EINVAL, EPROTO
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, memset, strlen

from pyx.base.errors cimport fail
from pyx.fused.ops.builtin cimport fused_apply, type_name, type_size
from pyx.group.folding cimport Fold, fold_of, is_paired, opponent, partners_of, rounds_of
from pyx.group.letters cimport letter_await, letter_post, letters_open
from pyx.group.model cimport MAX_CARRIED, MAX_NOTE, MAX_PARTNERS, WORD_TEXT, Group
from pyx.group.steps cimport finish, post_message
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

cdef struct Note:  # its payload follows
    Signature signature
    uint32_t rank  # one that made that call
    uint16_t is_quarrel  # and then the payload says who disagree
    uint16_t needs_windows
    uint64_t length


cdef inline char* payload_of(Note* note) noexcept nogil:
    return <char*>(note + 1)


cdef const char* collective_name(unsigned kind) noexcept nogil:
    cdef const char* names[4]
    names[:] = [b"barrier", b"broadcast", b"allgather", b"allreduce"]
    return names[(kind - SKIFF_BARRIER) % 4]


cdef void sign(Signature* signature, const skiff_collective* call) noexcept nogil:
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
    cdef const char* ops[4]
    cdef int at, used = snprintf(text, CALL_TEXT, "%s", collective_name(call.kind))
    ops[:] = [b"max", b"sum", b"prod", b"min"]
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


cdef void start_quarrel(Note* lower, const Note* higher) noexcept nogil:
    cdef char one[CALL_TEXT]
    cdef char other[CALL_TEXT]
    describe(&lower.signature, one)
    describe(&higher.signature, other)
    lower.is_quarrel, lower.length = True, snprintf(
        payload_of(lower), WORD_TEXT, "rank %u called %s, but rank %u called %s%s", lower.rank, one,
        higher.rank, other, "" if memcmp(one, other, strlen(one) + 1)
        else " of another dtype or shape")


cdef int merge(Note* lower, Note* higher) noexcept nogil:
    cdef const Signature* call = &lower.signature
    cdef bint adds = call.kind == SKIFF_ALLREDUCE
    lower.needs_windows |= higher.needs_windows
    if lower.is_quarrel:
        pass
    elif higher.is_quarrel:
        memcpy(lower, higher, sizeof(Note) + higher.length)
    elif memcmp(call, &higher.signature, sizeof(Signature)):
        start_quarrel(lower, higher)
    elif lower.length != higher.length if adds else lower.length + higher.length > MAX_CARRIED:
        return fail(EPROTO, "it broke the protocol")
    elif adds:
        fused_apply(call.op, call.type, payload_of(lower), type_size(call.type), payload_of(higher),
                    lower.length // type_size(call.type), NULL)
    else:  # only the root has anything to broadcast
        memcpy(payload_of(lower) + lower.length, payload_of(higher), higher.length)
        lower.length += higher.length
    return 0


cdef void swap_notes(Group* group) noexcept nogil:
    group.notes[0], group.notes[1] = group.notes[1], group.notes[0]


cdef void exchange(Run* run, uint32_t rank, bint sends, bint receives) noexcept nogil:
    """Ours is the first of the group's notes, and theirs goes to the second."""
    cdef Note* ours = <Note*>run.patience.group.notes[0]
    cdef Note* theirs = <Note*>run.patience.group.notes[1]
    cdef uint64_t length = sizeof(Note) + ours.length
    if run.patience.group.members[rank].letters.box == NULL:
        sending = post_message(run, rank, SKIFF_SEND, ours, length) if sends else NULL
        if receives:
            length = finish(run, post_message(run, rank, SKIFF_RECV, theirs, MAX_NOTE))
        finish(run, sending)
    else:
        if sends:
            letter_post(run, rank, ours, length)
        letter = letter_await(run, rank, &length) if receives else NULL
        if letter != NULL:
            memcpy(theirs, letter, length)
    if receives and run.result == 0 and (length < sizeof(Note)
                                         or length - sizeof(Note) != theirs.length):
        run.result = fail(EPROTO, "it broke the protocol")


cdef void take_in(Run* run, uint32_t rank, bint sends) noexcept nogil:
    cdef Group* group = run.patience.group
    exchange(run, rank, sends, True)
    if rank < group.rank:
        swap_notes(group)
    run.result = run.result or merge(<Note*>group.notes[0], <Note*>group.notes[1])


cdef void go_round(Run* run, Fold fold) noexcept nogil:
    cdef uint32_t rank = run.patience.group.rank, distance = 1
    if is_paired(fold, rank) and rank % 2:
        exchange(run, rank - 1, True, True)
        swap_notes(run.patience.group)
        return
    if is_paired(fold, rank):
        take_in(run, rank + 1, False)
    while distance < fold.players:
        take_in(run, opponent(fold, rank, distance), True)
        distance *= 2
    if is_paired(fold, rank):
        exchange(run, rank + 1, True, False)


cdef int copy_in(const skiff_collective* call, const Group* group, Note* note) noexcept nogil:
    cdef bint gathers = call.kind == SKIFF_ALLGATHER
    if call.kind == SKIFF_BROADCAST and call.root != group.rank:
        return 0
    note.length = call.length // group.size if gathers else call.length
    cdef const char* ours = <char*>call.data + (group.rank * note.length if gathers else 0)
    if call.place != NULL:
        return skiff_device_copy(NULL, payload_of(note), call.place, ours, note.length)
    memcpy(payload_of(note), ours, note.length)
    return 0


cdef int copy_out(const skiff_collective* call, Note* note) noexcept nogil:
    if note.length != call.length:
        return fail(EPROTO, "it broke the protocol")
    if call.place != NULL:
        return skiff_device_copy(call.place, call.data, NULL, payload_of(note), note.length)
    memcpy(call.data, payload_of(note), note.length)
    return 0


cdef void meet_partners(Run* run, Fold fold) noexcept nogil:
    cdef Group* group = run.patience.group
    cdef uint32_t partners[MAX_PARTNERS]
    cdef unsigned at
    for at in range(partners_of(fold, group.rank, partners)):
        group.has_far_partner |= not letters_open(run, partners[at])
    group.has_met_partners = True


cdef bint agree(Run* run) noexcept nogil:
    cdef Group* group = run.patience.group
    cdef const skiff_collective* call = &run.call
    cdef Fold fold = fold_of(group.size)
    cdef Note* note = <Note*>group.notes[0]
    # An allgather's notes grow as they go, and the others' are whole in every round.
    cdef bint carried = 0 < call.length <= <uint64_t>MAX_CARRIED // (1
                                                                     if call.kind == SKIFF_ALLGATHER
                                                                     else rounds_of(fold))
    sign(&note.signature, call)
    note.rank, note.is_quarrel, note.length = group.rank, False, 0
    run.result = copy_in(call, group, note) if carried else 0
    if not group.has_met_partners:
        meet_partners(run, fold)
    note.needs_windows = group.has_far_partner or call.place != NULL
    go_round(run, fold)
    note = <Note*>group.notes[0]
    run.needs_windows = run.result == 0 and note.needs_windows
    if run.result == 0 and note.is_quarrel:
        run.quarrelled = True
        run.result = fail(EINVAL, "the ranks disagree: %.*s", <int>note.length, payload_of(note))
    elif run.result == 0 and carried:
        run.result = copy_out(call, note)
    return carried or call.length == 0 or run.result < 0


cdef void confirm(Run* run) noexcept nogil:
    cdef Group* group = run.patience.group
    cdef Note* note = <Note*>group.notes[0]
    if run.result == 0:
        note.length = 0
        go_round(run, fold_of(group.size))
