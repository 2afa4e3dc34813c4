"""Joining and leaving a group, and the links to its other ranks."""
from libc.errno cimport EBADF, EINVAL, ETIMEDOUT
from libc.stdint cimport INT64_MAX, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset, strcmp, strlen

from pyx.base.errors cimport fail, fail_memory, last_error, struct_export, struct_import
from pyx.base.fork cimport check_generation, current_generation, fork_guard
from pyx.base.settings.store cimport settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT, address_check, address_is_unix
from pyx.base.system cimport deadline_after
from pyx.group.forming cimport group_form
from pyx.group.hosts cimport host_length
from pyx.group.launchers cimport MAX_HOST, Seat, has_entry, job_with_place, seat_from_launcher
from pyx.group.letters cimport letters_close
from pyx.group.model cimport (
    FOR_COLLECTIVES, FOR_CONTROL, FOR_PROGRAM, GOODBYE, MAX_NOTE, NUMERIC_ADDRESS, WORD_TEXT,
    Member,
)
from pyx.group.patience cimport goes_on, slice_of
from pyx.group.reservation cimport reservation_drop
from pyx.group.steward cimport steward_dial, steward_start, steward_stop
from pyx.group.verdicts cimport announce_change, verdict_adopt, verdict_check
from pyx.group.words cimport word_send
from pyx.includes.api cimport (
    SKIFF_FOREVER, skiff_close, skiff_counters, skiff_listener_close, skiff_listener_shutdown,
    skiff_settings_free, skiff_settings_number, skiff_shutdown, skiff_stats, skiff_unwatch,
)
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer, atomic_set, atomic_swap
from pyx.includes.group_api cimport SKIFF_MAX_RANKS, skiff_group, skiff_group_spec
from pyx.includes.linux cimport gethostname
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef const double PARTING_TIME = 1  # for a link's last transfers, once they no longer matter
cdef int launched_forming  # 1 + the generation of a thread that is joining the launcher's job


cdef int group_check(const Group* group) noexcept nogil:
    if group == NULL:
        return fail(EINVAL, "the group is NULL")
    return check_generation(group.generation) or (
        fail(EBADF, "the group is closed") if atomic_get(&group.closing) else 0)


cdef int link_to(const CancelCheck* patience, uint32_t rank, Purpose purpose,
                 skiff_endpoint** link) noexcept nogil:
    cdef Group* group = patience.group
    # In a collective the other rank wants it too, so at first only the higher one dials.
    cdef bint dials = purpose == FOR_PROGRAM or group.rank > rank
    cdef double dial_time = now() + slice_of(patience)
    cdef int result = 0, changes
    while result == 0:
        changes = atomic_get(&group.changes)
        link[0] = <skiff_endpoint*>atomic_get_pointer(&group.members[rank].links[<int>purpose].open)
        if link[0] != NULL:
            return 0
        if dials or atomic_get_pointer(&group.members[rank].unreachable) != NULL:
            result = steward_dial(group, rank, purpose)
        if purpose == FOR_COLLECTIVES and group.rank < rank:
            result = 0  # it may be behind a NAT; if its own dial fails too, that ends the group
        if result < 0:
            return result
        futex_wait(&group.changes, changes, now() + slice_of(patience))
        dials, result = now() >= dial_time, -ETIMEDOUT
        if goes_on(patience, &result):
            result = verdict_check(group) if dials and purpose == FOR_COLLECTIVES else 0
    return result


cdef int seat_as_given(const skiff_group_spec* spec, Seat* seat) noexcept nogil:
    if spec.rank >= spec.ranks:
        return fail(EINVAL, "a group of %u has no rank %u", spec.ranks, spec.rank)
    seat.rank, seat.size = spec.rank, spec.ranks
    snprintf(seat.address, ADDRESS_TEXT, "%s",
             spec.address if spec.address != NULL else <const char*>"*:0")
    if spec.store != NULL:
        gethostname(seat.this_host, MAX_HOST - 1)
    elif spec.address == NULL:
        return fail(EINVAL, "a group with a rank and a size needs rank 0's address, or a store")
    else:
        seat.job = job_with_place(spec.rank, spec.ranks)
    return 0


cdef int check_address(const Seat* seat) noexcept nogil:
    if address_is_unix(seat.address):
        return fail(EINVAL, "a group's address is host:port, not '%s'", seat.address)
    if (strcmp(seat.address + host_length(seat.address), ":0") == 0
            and not (has_entry(seat) or seat.first_host[0])):
        return fail(EINVAL, "the other ranks could not find rank 0 at port 0; choose a port")
    return address_check(seat.address)


cdef int find_seat(Group* group, const skiff_group_spec* spec, Seat* seat) noexcept nogil:
    memset(seat, 0, sizeof(Seat))
    if spec.address != NULL and strlen(spec.address) >= ADDRESS_TEXT:
        return fail(EINVAL, "the address is longer than any host:port")
    if spec.store != NULL:
        if struct_import(&seat.store, sizeof(seat.store), spec.store) < 0:
            return -EINVAL
        if seat.store.set == NULL or seat.store.get == NULL:
            return fail(EINVAL, "a store needs both set and get")
    cdef int result = (seat_as_given(spec, seat) if spec.ranks
                       else seat_from_launcher(group.settings, spec.address, seat))
    snprintf(seat.key, sizeof(seat.key), "skiff/group/%lx", seat.job)
    return result or (check_address(seat) if seat.size > 1 else 0)


cdef int form_in_turn(const CancelCheck* patience, const Seat* seat) noexcept nogil:
    """A job's groups share one entry and one port, so a process forms them one at a time."""
    cdef int ours = patience.group.generation + 1, result
    while atomic_swap(&launched_forming, ours) == ours:
        futex_wait(&launched_forming, ours, now() + slice_of(patience))
        result = -ETIMEDOUT
        if not goes_on(patience, &result):
            return fail(-result, "%s while another thread formed a group", last_error())
    result = group_form(patience, seat)
    atomic_set(&launched_forming, 0)
    futex_wake(&launched_forming)
    return result


cdef int furnish(Group* group, const Seat* seat) noexcept nogil:
    cdef uint32_t rank
    if seat.size > SKIFF_MAX_RANKS:
        return fail(EINVAL, "a group has at most %d ranks, not %u", SKIFF_MAX_RANKS, seat.size)
    group.members = <Member*>calloc(seat.size, sizeof(Member))
    group.addresses = <char*>calloc(seat.size, NUMERIC_ADDRESS)
    group.notes[0], group.notes[1] = <char*>malloc(MAX_NOTE), <char*>malloc(MAX_NOTE)
    if not (group.members and group.addresses and group.notes[0] and group.notes[1]):
        return fail_memory()
    group.rank, group.size, group.job = seat.rank, seat.size, seat.job
    group.spin_time = skiff_settings_number(group.settings, "spin_time")
    for rank in range(group.size):
        group.members[rank].group = group
    return 0


cdef public int skiff_group_join(const skiff_group_spec* given, double timeout,
                                 skiff_group** out) noexcept nogil:
    cdef skiff_group_spec spec
    cdef Seat seat
    cdef char reason[2 * WORD_TEXT]
    memset(&spec, 0, sizeof(spec))
    if given != NULL and struct_import(&spec, sizeof(spec), given) < 0:
        return -EINVAL
    cdef Group* group = <Group*>calloc(1, sizeof(Group))
    if group == NULL:
        return fail_memory()
    fork_guard()
    group.generation, group.last_call = current_generation(), INT64_MAX
    group.interrupted, group.context = spec.interrupted, spec.context
    cdef CancelCheck patience = CancelCheck(group, deadline_after(timeout))
    cdef int result = (settings_resolve(spec.settings, &group.settings)
                       or find_seat(group, &spec, &seat) or furnish(group, &seat))
    if result == 0 and group.size > 1:
        result = ((group_form(&patience, &seat) if spec.ranks else form_in_turn(&patience, &seat))
                  or steward_start(group))
    if result == 0:
        out[0] = <skiff_group*>group
        return 0
    snprintf(reason, sizeof(reason), "%.*s", <int>sizeof(reason) - 1, last_error())
    skiff_group_close(<skiff_group*>group)
    return fail(-result, "%s", reason)


cdef public uint32_t skiff_group_rank(const skiff_group* group) noexcept nogil:
    return (<const Group*>group).rank


cdef public uint32_t skiff_group_size(const skiff_group* group) noexcept nogil:
    return (<const Group*>group).size


cdef public int skiff_group_peer(skiff_group* handle, uint32_t rank, double timeout,
                                 skiff_endpoint** peer) noexcept nogil:
    cdef CancelCheck patience = CancelCheck(<Group*>handle, deadline_after(timeout))
    cdef int result = group_check(patience.group)
    if result < 0:
        return result
    if rank >= patience.group.size or rank == patience.group.rank:
        return fail(EINVAL, "rank %u of %u has no peer of rank %u", patience.group.rank,
                    patience.group.size, rank)
    result = link_to(&patience, rank, FOR_PROGRAM, peer)
    return fail(-result, "cannot reach rank %u: %s", rank, last_error()) if result < 0 else 0


cdef public int skiff_group_stats(skiff_group* handle, skiff_counters* out) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef skiff_counters total, each
    cdef int result = group_check(group), count = 0
    cdef uint32_t rank
    cdef size_t at
    memset(&total, 0, sizeof(total))
    each.size = sizeof(each)
    for rank in range(0 if result else group.size):
        link = atomic_get_pointer(&group.members[rank].links[<int>FOR_COLLECTIVES].open)
        if link != NULL and skiff_stats(<skiff_endpoint*>link, &each) == 0:
            count += 1
            for at in range(1, sizeof(total) // sizeof(uint64_t)):  # all but the size
                (<uint64_t*>&total)[at] += (<uint64_t*>&each)[at]
    return result or struct_export(out, &total, sizeof(total)) or count


cdef void say_goodbye(Group* group) noexcept nogil:
    cdef char reason[WORD_TEXT]
    snprintf(reason, sizeof(reason), "rank %u has left it", group.rank)
    if group.rank:
        word_send(group.members[0].links[<int>FOR_CONTROL].open, GOODBYE, 0, group.calls, reason)
    verdict_adopt(group, GOODBYE, group.calls, reason)


cdef public void skiff_group_shutdown(skiff_group* handle) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef uint32_t rank
    cdef int purpose
    if (group == NULL or group.generation != current_generation()
            or atomic_swap(&group.closing, True)):
        return
    # Over a slow link, the others may still need what we sent in the last collective.
    cdef bint is_sound = (atomic_get(&group.has_steward) and not atomic_get(&group.busy)
                          and atomic_get(&group.last_call) > 0)
    reservation_drop(group.reservation)
    if atomic_get(&group.has_steward):
        steward_stop(group)
        say_goodbye(group)
    announce_change(group)
    for rank in range(group.size):
        for purpose in range(<int>FOR_CONTROL + 1):
            skiff_shutdown(group.members[rank].links[purpose].open,
                           SKIFF_FOREVER if is_sound or purpose == FOR_PROGRAM else PARTING_TIME)
    skiff_listener_shutdown(group.listener)


cdef public void skiff_group_close(skiff_group* handle) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef uint32_t rank
    cdef int purpose
    skiff_group_shutdown(handle)
    if group == NULL or group.generation != current_generation():
        return
    for rank in range(group.size):
        letters_close(&group.members[rank])
        for purpose in range(<int>FOR_CONTROL + 1):
            link = &group.members[rank].links[purpose]
            skiff_unwatch(link.watcher)
            skiff_shutdown(link.dialled, 0)
            skiff_close(link.dialled)
            skiff_close(link.open)
        free(group.members[rank].unreachable)
    skiff_unwatch(group.watcher)
    skiff_listener_close(group.listener)
    if group.settings != NULL:
        skiff_settings_free(group.settings)
    if group.control_settings != NULL:
        skiff_settings_free(group.control_settings)
    free(group.members)
    free(group.addresses)
    free(group.notes[0])
    free(group.notes[1])
    free(group)
