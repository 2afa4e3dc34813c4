"""Transfers between ranks, and waits that end when the group does.

Others only read our data or send what our own engine applies. So once a call has ended, not even a
rank that was frozen can change it. Such a rank may still read it, but its call then fails.
"""
from libc.stdio cimport snprintf
from libc.string cimport memset

from pyx.engine.submit.request cimport plain_transfer
from pyx.group.membership cimport link_to
from pyx.group.model cimport FOR_COLLECTIVES, FOR_CONTROL, Member
from pyx.group.patience cimport goes_on, slice_of
from pyx.group.verdicts cimport verdict_check
from pyx.includes.api cimport (
    SKIFF_AWAITED, SKIFF_NOTIFY, SKIFF_READ, SKIFF_READABLE, SKIFF_RECV, SKIFF_SILENT,
    SKIFF_UNBOUNDED, SKIFF_WRITABLE, SKIFF_WRITE, skiff_completion, skiff_poll, skiff_post,
    skiff_register, skiff_remote_find, skiff_remote_info, skiff_request_done, skiff_request_free,
    skiff_request_length, skiff_request_wait, skiff_shutdown, skiff_transfer, skiff_window_close,
    skiff_window_shutdown, skiff_window_spec, skiff_window_wait, skiff_window_withdraw,
)

cdef enum:
    NAME_SIZE = 24

cdef const double RELEASE_TIME = 1


cdef inline Member* member_of(Run* run, uint32_t rank) noexcept nogil:
    return &run.patience.group.members[rank]


cdef skiff_endpoint* reach(Run* run, uint32_t rank) noexcept nogil:
    cdef skiff_endpoint* link = NULL
    if run.result == 0:
        run.partner, run.result = rank, link_to(&run.patience, rank, FOR_COLLECTIVES, &link)
    return link if run.result == 0 else NULL


cdef bint tries_again(Run* run) noexcept nogil:
    cdef skiff_completion none
    if run.result == 0 or not goes_on(&run.patience, &run.result):
        return False
    group = run.patience.group
    if group.rank:  # This counts as waiting for rank 0, so we learn if it cannot pass news on.
        skiff_poll(group.members[0].links[<int>FOR_CONTROL].open, &none, 1, 0)
    run.result = verdict_check(group)
    return run.result == 0


cdef skiff_request* post_message(Run* run, uint32_t rank, unsigned kind, void* data,
                                 uint64_t length) noexcept nogil:
    cdef skiff_transfer transfer = plain_transfer(kind, 0, data, length)
    cdef skiff_request* request = NULL
    transfer.flags = SKIFF_UNBOUNDED | (SKIFF_AWAITED if kind == SKIFF_RECV else 0)
    link = reach(run, rank)
    if link != NULL:
        run.result = skiff_post(link, &transfer, &request)
    return request


cdef uint64_t finish(Run* run, skiff_request* request) noexcept nogil:
    cdef bint waits = request != NULL and run.result == 0
    while waits:
        run.result = skiff_request_wait(
            request, 0 if skiff_request_done(request) else slice_of(&run.patience))
        waits = tries_again(run)
    cdef uint64_t length = skiff_request_length(request)
    if run.result < 0 and request != NULL:
        run.abandoned[run.abandoned[0] != NULL] = request
    else:
        skiff_request_free(request)
    return length


cdef void name_window(Run* run, char* name) noexcept nogil:
    snprintf(name, NAME_SIZE, "%lu", run.patience.group.calls)


cdef void meet(Run* run, uint32_t rank) noexcept nogil:
    cdef Member* member = member_of(run, rank)
    cdef skiff_window_spec spec
    cdef char name[NAME_SIZE]
    link = reach(run, rank)
    if link == NULL or member.window != NULL:
        return
    name_window(run, name)
    memset(&spec, 0, sizeof(spec))
    spec.size, spec.name, spec.access = sizeof(spec), name, SKIFF_READABLE | SKIFF_WRITABLE
    spec.memory, spec.length, spec.place = run.call.data, run.call.length, run.call.place
    run.result = skiff_register(link, &spec, &member.window)
    if run.result == 0:
        member.their_offset, member.receipts_due = 0, 0
        member.next_met, run.met = run.met, member


cdef uint64_t find_window(Run* run, uint32_t rank, const char* name) noexcept nogil:
    cdef skiff_remote_info info
    link = reach(run, rank)
    cdef bint waits = link != NULL
    while waits:
        info.size = sizeof(info)
        # With no time at all it would ask the peer, and give up for good.
        run.result = skiff_remote_find(link, name, max(slice_of(&run.patience), 1e-6), &info)
        waits = tries_again(run)
    return info.offset if run.result == 0 else 0


cdef skiff_endpoint* aim(Run* run, uint32_t rank, Stretch stretch,
                         skiff_transfer* transfer) noexcept nogil:
    """Waits until that rank has met us."""
    cdef Member* member = member_of(run, rank)
    cdef char name[NAME_SIZE]
    meet(run, rank)
    link = reach(run, rank)
    if member.their_offset == 0:
        name_window(run, name)
        member.their_offset = find_window(run, rank, name)
    transfer[0] = plain_transfer(SKIFF_WRITE, member.their_offset + stretch.start,
                                 <char*>run.call.data + stretch.start, stretch.length)
    transfer.place = run.call.place if stretch.length else NULL
    return link if run.result == 0 else NULL


cdef void carry_out(Run* run, skiff_endpoint* link, skiff_transfer* transfer) noexcept nogil:
    cdef skiff_request* request = NULL
    transfer.flags |= SKIFF_UNBOUNDED | SKIFF_AWAITED
    if link != NULL:
        run.result = skiff_post(link, transfer, &request)
        finish(run, request)


cdef void add_to(Run* run, uint32_t rank, Stretch stretch) noexcept nogil:
    cdef skiff_transfer transfer
    link = aim(run, rank, stretch, &transfer)
    transfer.flags, transfer.op, transfer.type = SKIFF_NOTIFY, run.call.op, run.call.type
    carry_out(run, link, &transfer)


cdef void fetch(Run* run, uint32_t rank, Stretch stretch) noexcept nogil:
    cdef skiff_transfer transfer
    link = aim(run, rank, stretch, &transfer)
    transfer.kind = SKIFF_READ
    carry_out(run, link, &transfer)


cdef void tell(Run* run, uint32_t rank) noexcept nogil:
    cdef skiff_transfer transfer
    link = aim(run, rank, Stretch(0, 0), &transfer)
    transfer.flags = SKIFF_NOTIFY | SKIFF_SILENT | SKIFF_UNBOUNDED
    if link != NULL:
        run.result = skiff_post(link, &transfer, NULL)


cdef void take_notifications(Run* run, Member* member, unsigned count) noexcept nogil:
    while count and run.result == 0:
        run.partner = member - member.group.members
        run.result = skiff_window_wait(member.window, slice_of(&run.patience))
        count -= run.result == 0
        tries_again(run)
    member.receipts_due = 0


cdef void hear(Run* run, uint32_t rank) noexcept nogil:
    meet(run, rank)
    take_notifications(run, member_of(run, rank), member_of(run, rank).receipts_due + 1)


cdef void expect_receipt(Run* run, uint32_t rank) noexcept nogil:
    member_of(run, rank).receipts_due += 1


cdef void await_receipts(Run* run) noexcept nogil:
    cdef Member* member = run.met
    while member != NULL:
        take_notifications(run, member, member.receipts_due)
        member = member.next_met


cdef void let_go(Run* run) noexcept nogil:
    """After a success nobody has any use for them, so only a device's need be waited for."""
    cdef Member* member = run.met
    while member != NULL:
        if run.result < 0:
            skiff_shutdown(member.links[<int>FOR_COLLECTIVES].open, 0)
        skiff_window_withdraw(member.window, 0)
        member = member.next_met
    skiff_request_free(run.abandoned[0])
    skiff_request_free(run.abandoned[1])
    while run.met != NULL:
        member, run.met = run.met, run.met.next_met
        if run.result < 0 or run.call.place != NULL:
            skiff_window_shutdown(member.window, RELEASE_TIME)
        skiff_window_close(member.window)
        member.window = NULL
