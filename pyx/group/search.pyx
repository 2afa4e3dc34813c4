"""How another rank finds rank 0.

It dials the address that it was given, or those in rank 0's entry, best first. Where those fail,
it tries the ports that follow from the job's name, on each of the job's nodes. No dial waits for
another to time out. If two get through, rank 0 welcomes only one.
"""
from libc.errno cimport (
    EAGAIN, ECONNREFUSED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, EINVAL, EPROTO, ETIMEDOUT,
)
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, calloc, free, strtoull
from libc.string cimport memset, strcmp, strcpy, strcspn

from pyx.base.errors cimport fail, fail_memory, last_error
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.entries cimport ENTRY_TEXT, entry_read
from pyx.group.hosts cimport host_length, join_host_and_port, with_zone
from pyx.group.launchers cimport DERIVED_PORTS, MAX_HOST, derived_port, has_entry
from pyx.group.model cimport FOR_CONTROL, REFUSAL, WELCOME, WORD_TEXT
from pyx.group.nodelist cimport nodelist_nth
from pyx.group.patience cimport goes_on, slice_of
from pyx.group.words cimport group_dial, link_drop, word_take
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_ENDED, SKIFF_WATCH_WAITING, skiff_connect_wait, skiff_state,
    skiff_unwatch, skiff_watch, skiff_watcher,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport EKEYREJECTED
from pyx.includes.threads cimport futex_wait, futex_wake, now

cdef enum:
    MAX_DIALS = 32  # of each kind

cdef const double MIN_PAUSE = 0.002
cdef const double MAX_PAUSE = 0.2
cdef const double HEAD_START = 0.5  # of an address over the next best
cdef const double SWEEP_STEP = 0.05
cdef const double SWEEP_PAUSE = 1

cdef struct Dial:
    char address[ADDRESS_TEXT]
    skiff_endpoint* link
    skiff_watcher* watcher
    double started, due, pause
    bint has_failed

cdef struct Dials:
    Dial all[MAX_DIALS]
    int count
    uint64_t name  # that rank 0 must answer to; 0 at a given address

cdef struct Search:
    const CancelCheck* patience
    const Seat* seat
    Dials listed   # given, or from the entry
    Dials derived  # the first host at the first derived port
    Dials swept    # every node at every derived port, in turn
    unsigned long next_node
    int next_port, next_slot
    double device_op_due, entry_due, entry_pause, wake_time
    char entry[ENTRY_TEXT]
    char obstacle[WORD_TEXT]
    bint has_met_other_key
    int stirs
    skiff_endpoint** link
    Word* welcome


cdef void stir(void* context, unsigned state) noexcept nogil:
    atomic_add(&(<Search*>context).stirs, 1)
    futex_wake(&(<Search*>context).stirs)


cdef bint is_due(Search* search, double time) noexcept nogil:
    if now() >= time:
        return True
    search.wake_time = min(search.wake_time, time)
    return False


cdef inline double longer(double pause) noexcept nogil:
    return min(max(2 * pause, MIN_PAUSE), MAX_PAUSE)


cdef void add_once(Dials* dials, const char* address) noexcept nogil:
    cdef int at
    for at in range(dials.count):
        if strcmp(dials.all[at].address, address) == 0:
            return
    if dials.count < MAX_DIALS:
        snprintf(dials.all[dials.count].address, ADDRESS_TEXT, "%s", address)
        dials.count += 1


cdef void add(Dials* dials, const char* address) noexcept nogil:
    """Its zone may have been meant for another machine. Without one, every zone is tried."""
    cdef char bare[ADDRESS_TEXT]
    with_zone(address, "", bare)
    add_once(dials, address)
    add_once(dials, bare)


cdef void hang_up(Dial* dial) noexcept nogil:
    skiff_unwatch(dial.watcher)
    if dial.link != NULL:
        link_drop(dial.link)
    dial.link, dial.watcher = NULL, NULL


cdef void clear(Dials* dials) noexcept nogil:
    cdef int at
    for at in range(dials.count):
        hang_up(&dials.all[at])
    memset(dials, 0, sizeof(Dials))


cdef int refresh_entry(Search* search) noexcept nogil:
    cdef char entry[ENTRY_TEXT]
    cdef char address[ADDRESS_TEXT]
    cdef char ours[ADDRESS_TEXT]
    cdef char* at
    if not has_entry(search.seat) or not is_due(search, search.entry_due):
        return 0
    cdef int result = entry_read(search.seat, entry)
    search.entry_pause = longer(search.entry_pause)
    search.entry_due = now() + search.entry_pause
    is_due(search, search.entry_due)
    if result < 0 or not entry[0] or strcmp(entry, search.entry) == 0:
        return result
    strcpy(search.entry, entry)
    clear(&search.listed)
    search.listed.name = strtoull(entry, &at, 16)
    while search.listed.name and at[0] == c' ':
        snprintf(address, ADDRESS_TEXT, "%.*s", <int>strcspn(at + 1, " "), at + 1)
        at += 1 + strcspn(at + 1, " ")
        if search.listed.count == 0 and search.seat.first_host[0] and search.seat.nodes == NULL:
            # MASTER_ADDR is how this machine is known to reach rank 0's.
            join_host_and_port(search.seat.first_host, atoi(address + host_length(address) + 1),
                               ours)
            add(&search.listed, ours)
        add(&search.listed, address)
    return 0


cdef bint may_pass(const Search* search, const Dials* dials, int error) noexcept nogil:
    """Only a given address is sure to be rank 0's. Another may be out of date, or a wrong guess."""
    if dials == &search.swept or error in (EAGAIN, ECONNREFUSED, ECONNRESET, EHOSTDOWN,
                                           EHOSTUNREACH, ETIMEDOUT):
        return True
    if dials == &search.derived:
        return error == EPROTO or (error == EKEYREJECTED and search.seat.store.get != NULL)
    return error in (EINVAL, EPROTO) and dials.name != 0


cdef int note_failure(Search* search, Dials* dials, Dial* dial, int error) noexcept nogil:
    hang_up(dial)
    if not may_pass(search, dials, error):
        return fail(error, "cannot reach rank 0: %s", last_error())
    best = &search.listed if search.listed.count else &search.derived
    if error == EKEYREJECTED or (dial == &best.all[0] and not search.has_met_other_key):
        snprintf(search.obstacle, WORD_TEXT, "%.*s", WORD_TEXT - 1, last_error())
        search.has_met_other_key = error == EKEYREJECTED
    dial.has_failed, dial.pause = True, longer(dial.pause)
    dial.due = now() + dial.pause
    return 0


cdef int start(Search* search, Dials* dials, Dial* dial) noexcept nogil:
    dial.started = now()
    cdef int result = (
        group_dial(search.patience.group, dial.address, FOR_CONTROL, dials.name, &dial.link)
        or skiff_watch(dial.link, SKIFF_WATCH_WAITING, stir, search, &dial.watcher))
    return note_failure(search, dials, dial, -result) if result < 0 else 0


cdef int attend(Search* search, Dials* dials, Dial* dial) noexcept nogil:
    """Returns 1 once we are welcome."""
    cdef Word* word = search.welcome
    if dial.link == NULL or not skiff_state(dial.link) & (SKIFF_CAN_RECV | SKIFF_ENDED):
        return 0
    cdef int result = skiff_connect_wait(dial.link, 0) or word_take(dial.link, word, 1)
    if result == 0 and word.kind == <unsigned>WELCOME:
        search.link[0], dial.link = dial.link, NULL
        return 1
    if result == 0 and word.kind != <unsigned>REFUSAL:
        result = fail(EPROTO, "a rank broke the protocol")
    elif result == 0:
        result = fail(word.code if word.code > 0 else EPROTO, "%s", word.text)
        if result != -EAGAIN:
            return fail(-result, "the group did not form: %s", word.text)
    return note_failure(search, dials, dial, -result)


cdef int advance(Search* search, Dials* dials, bint* may_start) noexcept nogil:
    """Leaves `may_start` true if every address has failed, or has had its head start."""
    cdef int at = 0, result = 0
    while result == 0 and at < dials.count:
        dial = &dials.all[at]
        if may_start[0] and dial.link == NULL and is_due(search, dial.due):
            result = start(search, dials, dial)
        result = result or attend(search, dials, dial)
        if may_start[0] and dial.link == NULL:
            search.wake_time = min(search.wake_time, dial.due)
        may_start[0] = may_start[0] and (dial.has_failed
                                         or is_due(search, dial.started + HEAD_START))
        at += 1
    return result


cdef int sweep(Search* search) noexcept nogil:
    """One address at a time, so that a large job does not flood its nodes or its name server."""
    cdef const Seat* seat = search.seat
    cdef char host[MAX_HOST]
    cdef Dial* dial = &search.swept.all[search.next_slot]
    if not is_due(search, search.device_op_due):
        return 0
    search.device_op_due = now() + SWEEP_STEP
    search.wake_time = min(search.wake_time, search.device_op_due)
    search.next_node += 1
    strcpy(host, seat.first_host)
    if seat.nodes == NULL or not nodelist_nth(seat.nodes, search.next_node, host, MAX_HOST):
        strcpy(host, seat.first_host)
        search.next_node, search.next_port = 0, (search.next_port + 1) % DERIVED_PORTS
        if search.next_port == 0:
            search.device_op_due = now() + SWEEP_PAUSE
            return 0
    search.next_slot = (search.next_slot + 1) % MAX_DIALS
    if dial.link != NULL and skiff_connect_wait(dial.link, 0) == 0:
        return 0  # rank 0 may be about to welcome this one
    hang_up(dial)
    join_host_and_port(host, derived_port(seat, search.next_port), dial.address)
    return start(search, &search.swept, dial)


cdef int look(Search* search) noexcept nogil:
    cdef bint may_start = True, never = False
    cdef int result = (refresh_entry(search) or advance(search, &search.listed, &may_start)
                       or advance(search, &search.derived, &may_start))
    if result == 0 and may_start and search.derived.count:
        result = sweep(search)
    return result or advance(search, &search.swept, &never)


cdef int explain(const Search* search, int result) noexcept nogil:
    cdef const Seat* seat = search.seat
    best = &search.listed if search.listed.count else &search.derived
    if search.obstacle[0]:
        return fail(-result, "%s while waiting for rank 0: %s", last_error(), search.obstacle)
    if best.count:
        return fail(-result, "%s while waiting for rank 0: %s has not answered", last_error(),
                    best.all[0].address)
    if seat.store.get != NULL:
        return fail(-result, "%s while waiting for rank 0: it has not set '%s' in the store",
                    last_error(), seat.key)
    return fail(-result, "%s while waiting for rank 0: it has not written %s. If the machines do "
                "not share that folder, set group_address", last_error(), seat.file)


cdef int run(Search* search) noexcept nogil:
    cdef int result = 0, stirs
    while result == 0:
        stirs, search.wake_time = atomic_get(&search.stirs), INFINITY
        result = look(search)
        if result == 0:
            futex_wait(&search.stirs, stirs,
                       min(search.wake_time, now() + slice_of(search.patience)))
            result = -ETIMEDOUT
            result = 0 if goes_on(search.patience, &result) else explain(search, result)
    return min(result, 0)


cdef int find_rank_0(const CancelCheck* patience, const Seat* seat, skiff_endpoint** link,
                     Word* welcome) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef Search* search = <Search*>calloc(1, sizeof(Search))
    if search == NULL:
        return fail_memory()
    search.patience, search.seat, search.link, search.welcome = patience, seat, link, welcome
    if seat.first_host[0]:
        search.derived.name = search.swept.name = seat.job
        search.swept.count, search.device_op_due = MAX_DIALS, now() + HEAD_START
        join_host_and_port(seat.first_host, derived_port(seat, 0), address)
        add(&search.derived, address)
    elif not has_entry(seat):
        add(&search.listed, seat.address)
    cdef int result = run(search)
    clear(&search.listed)
    clear(&search.derived)
    clear(&search.swept)
    free(search)
    return result
