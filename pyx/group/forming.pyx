"""Rank 0 gathers the others, hears where each listens, and then tells all where everyone does."""
from libc.errno cimport EAGAIN, ECONNRESET, EINTR, EINVAL, EPROTO, ETIMEDOUT
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.base.settings.store cimport settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.descriptors cimport check_descriptors
from pyx.group.hosts cimport (
    MAX_ZONE, ends_of, is_link_local, is_loopback, is_same_host, is_wildcard, with_port_of,
    with_zone, zone_of,
)
from pyx.group.model cimport (
    FORMED, FOR_COLLECTIVES, FOR_CONTROL, LISTENING, NUMERIC_ADDRESS, REFUSAL, WELCOME, WORD_TEXT,
    Group, Hello, Word,
)
from pyx.group.patience cimport goes_on, slice_of
from pyx.group.rendezvous cimport door_close, door_open
from pyx.group.reservation cimport reservation_check, reservation_take
from pyx.group.search cimport find_rank_0
from pyx.group.words cimport group_listen, hello_of, link_drop, word_await, word_send
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_accept, skiff_endpoint, skiff_listener,
    skiff_listener_address, skiff_recv, skiff_send, skiff_settings_set, skiff_state,
)


cdef extern from "<sys/random.h>" nogil:
    int getentropy(void* place, size_t length)


cdef inline skiff_endpoint** control_of(Group* group, uint32_t rank) noexcept nogil:
    return &group.members[rank].links[<int>FOR_CONTROL].open


cdef inline char* address_of(Group* group, uint32_t rank) noexcept nogil:
    return group.addresses + rank * NUMERIC_ADDRESS


cdef void record(Group* group, uint32_t rank, const char* address) noexcept nogil:
    snprintf(address_of(group, rank), NUMERIC_ADDRESS, "%.*s", NUMERIC_ADDRESS - 1, address)


cdef int listen_for_ranks(Group* group, const char* host, char* bound) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    with_port_of(host, ":0", address)
    cdef int result = group_listen(group, address, FOR_COLLECTIVES, &group.listener)
    if result == 0:
        with_port_of(host, skiff_listener_address(group.listener), bound)
    return result


cdef void localise(Group* group, const char* first_host, const char* zone) noexcept nogil:
    """The table is rank 0's view: a wildcard is on its host, and the zones are its own."""
    cdef char address[ADDRESS_TEXT]
    cdef uint32_t rank
    for rank in range(group.size):
        listed = address_of(group, rank)
        listed[NUMERIC_ADDRESS - 1] = 0
        if is_wildcard(listed):
            with_port_of(first_host, listed, address)
            record(group, rank, address)
        elif zone != NULL:
            with_zone(listed, zone, address)
            record(group, rank, address)


cdef int seat_newcomer(Group* group, const char* door, skiff_endpoint* link) noexcept nogil:
    """Returns 1 if it is a rank that was missing."""
    cdef Hello hello, earlier
    cdef int result = 0
    cdef bint is_ours = hello_of(group, link, &hello) and hello.purpose == <unsigned>FOR_CONTROL
    held = control_of(group, hello.rank)[0] if is_ours and hello.rank < group.size else NULL
    if not is_ours:  # one that has only guessed, or read an old entry, goes on looking
        word_send(link, REFUSAL, EAGAIN if hello.name else EINVAL, 0,
                  "rank 0 at that address belongs to another job; give each job its own address")
    elif hello.size != group.size or hello.rank >= group.size:
        result = fail(EINVAL, "rank %u says that the group has %u ranks, and rank 0 says %u",
                      hello.rank, hello.size, group.size)
    elif hello.rank and (held == NULL or skiff_state(held) & SKIFF_ENDED):
        if held != NULL:  # it gave up, and is trying again
            link_drop(held)
        control_of(group, hello.rank)[0] = link
        word_send(link, WELCOME, 0, group.name, door)
        return held == NULL
    elif hello.rank and hello_of(group, held, &earlier) and earlier.caller == hello.caller:
        word_send(link, REFUSAL, EAGAIN, 0, "this rank has come by another address already")
    else:
        result = fail(EINVAL, "two processes have joined as rank %u", hello.rank)
    if result < 0:
        word_send(link, REFUSAL, -result, 0, last_error())
    link_drop(link)
    return result


cdef int gather(const CancelCheck* patience, skiff_listener* door,
                const char* bound) noexcept nogil:
    cdef Group* group = patience.group
    cdef uint32_t missing = group.size - 1, first = 1
    cdef skiff_endpoint* link
    cdef int result = 0
    while missing and (result >= 0 or goes_on(patience, &result)):
        result = (reservation_check(group.reservation)
                  or skiff_accept(door, slice_of(patience), &link)
                  or seat_newcomer(group, bound, link))
        missing -= result > 0
    if result != -ETIMEDOUT:
        return min(result, 0)
    while control_of(group, first)[0] != NULL:
        first += 1
    return fail(ETIMEDOUT, "timed out with %u of %u ranks missing; the first is rank %u", missing,
                group.size, first)


cdef int collect_addresses(const CancelCheck* patience) noexcept nogil:
    cdef Group* group = patience.group
    cdef Word word
    cdef char ours[ADDRESS_TEXT]
    cdef char theirs[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    cdef uint32_t rank
    cdef int result
    for rank in range(1, group.size):
        link = control_of(group, rank)[0]
        result = word_await(patience, link, LISTENING, &word)
        if result < 0:
            return fail(-result, "rank %u did not finish joining: %s", rank, last_error())
        record(group, rank, word.text)
        if is_link_local(word.text) and ends_of(link, ours, theirs) == 0:
            zone_of(ours, zone)
            with_zone(word.text, zone, theirs)
            record(group, rank, theirs)
    return 0


cdef int draw(void* place, size_t length) noexcept nogil:
    return fail_system("cannot draw a name for the group") if getentropy(place, length) < 0 else 0


cdef int lead(const CancelCheck* patience, const Seat* seat) noexcept nogil:
    cdef Group* group = patience.group
    cdef skiff_listener* door = NULL
    cdef char bound[ADDRESS_TEXT]
    cdef char own[ADDRESS_TEXT]
    cdef char reason[WORD_TEXT]
    cdef uint32_t rank
    # A port may pass to another job's rank, which a late dial must not take for one of us.
    cdef int result = (check_descriptors(group) or draw(&group.name, sizeof(group.name))
                       or reservation_take(seat, &group.reservation))
    if result < 0:
        return result
    result = door_open(group, seat, &door, bound) or listen_for_ranks(group, bound, own)
    if result == 0:
        record(group, 0, own)
        result = (gather(patience, door, bound) or collect_addresses(patience)
                  or reservation_check(group.reservation))
    cdef int told = WORD_TEXT - 1 if result < 0 else 0
    snprintf(reason, sizeof(reason), "%.*s", told, last_error())
    door_close(seat, door)  # before anyone goes on, so that the next group may use its address
    for rank in range(1, group.size):
        link = control_of(group, rank)[0]
        # One that is lost by now is found by the steward.
        if link != NULL and word_send(link, REFUSAL if result else FORMED, -result, 0, reason) == 0:
            skiff_send(link, group.addresses, 0 if result else group.size * NUMERIC_ADDRESS,
                       SKIFF_FOREVER)
    localise(group, "127.0.0.1:0", NULL)
    return fail(-result, "%s", reason) if result < 0 else 0


cdef int take_addresses(Group* group, skiff_endpoint* link) noexcept nogil:
    cdef uint64_t length = 0, expected = group.size * NUMERIC_ADDRESS
    cdef int result = -EINTR
    while result == -EINTR:
        result = skiff_recv(link, group.addresses, expected, SKIFF_FOREVER, &length)
    return result or (0 if length == expected else fail(EPROTO, "rank 0 broke the protocol"))


cdef int follow(const CancelCheck* patience, const Seat* seat) noexcept nogil:
    cdef Group* group = patience.group
    cdef Word word
    cdef char ours[ADDRESS_TEXT]
    cdef char theirs[ADDRESS_TEXT]
    cdef char bound[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    cdef int result = (draw(&group.caller, sizeof(group.caller))
                       or find_rank_0(patience, seat, control_of(group, 0), &word))
    if result < 0:
        return result
    link, group.name = control_of(group, 0)[0], word.calls
    if ends_of(link, ours, theirs) < 0:  # rank 0 has gone, and may have said why
        result = word_await(patience, link, FORMED, &word) or -ECONNRESET
        return fail(-result, "the group did not form: %s", last_error())
    # We listen on our own socket's address, since rank 0 may see that of a NAT or a proxy. On rank
    # 0's host that may be loopback, so there we listen where rank 0 does.
    cdef bint is_beside = is_loopback(ours) or is_same_host(ours, theirs)
    result = (listen_for_ranks(group, &word.text[0] if is_beside else &ours[0], bound)
              or word_send(link, LISTENING, 0, 0, bound))
    # Rank 0 may have given up meanwhile, and then its reason is the better one.
    if result == 0 or group.listener != NULL:
        result = word_await(patience, link, FORMED, &word) or take_addresses(group, link)
    if result < 0:
        return fail(-result, "the group did not form: %s", last_error())
    zone_of(ours, zone)
    localise(group, theirs, NULL if is_beside else &zone[0])
    return 0


cdef int group_form(const CancelCheck* patience, const Seat* seat) noexcept nogil:
    """Rank 0 holds a control link for every rank, and one stream of tcp is the cheapest."""
    cdef Group* group = patience.group
    return (settings_resolve(group.settings, &group.control_settings)
            or skiff_settings_set(group.control_settings, "transport", "tcp")
            or skiff_settings_set(group.control_settings, "tcp_streams", "1")
            or (lead if seat.rank == 0 else follow)(patience, seat))
