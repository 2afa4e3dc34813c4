"""The bootstrap: rank 0 accepts the others, collects their addresses and sends each the table."""
from libc.errno cimport EAGAIN, ECONNRESET, EINTR, EINVAL, EMFILE, EPROTO, ETIMEDOUT
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.base.files cimport AT_FDCWD, dirent, scandirat
from pyx.base.interfaces cimport SCOPE_LOOPBACK, SCOPE_WILDCARD
from pyx.base.settings.store cimport settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.bootstrap.rendezvous cimport rendezvous_close, rendezvous_open
from pyx.group.bootstrap.reservation cimport reservation_check, reservation_take
from pyx.group.bootstrap.search cimport find_rank_0
from pyx.group.core.addresses cimport (
    MAX_ZONE, is_same_host, scope_of_text, socket_addresses, takes_zone, with_port_of, with_zone,
    zone_of,
)
from pyx.group.core.control cimport (
    await_control, group_disconnect, group_listen, identity_of, send_control,
)
from pyx.group.core.deadline cimport deadline_interval, deadline_retry
from pyx.group.core.types cimport (
    ACCEPT, CONTROL_TEXT, FOR_COLLECTIVES, FOR_CONTROL, LISTENING, NUMERIC_ADDRESS, READY, REJECT,
    ControlMessage, Group, Identity, address_of, control_of,
)
from pyx.includes.api cimport (
    SKIFF_ENDED, SKIFF_FOREVER, skiff_accept, skiff_endpoint, skiff_listener, skiff_recv,
    skiff_send, skiff_settings_set, skiff_state,
)
from pyx.includes.limits cimport descriptor_limit
from pyx.includes.linux cimport getentropy

# The descriptors that rank 0 needs.
cdef enum:
    PER_RANK = 2  # for its control connection
    # A round has up to two partners, and a connection over shm takes four with its shm channel.
    PER_ROUND = 8
    FOR_THE_ENGINE = 32


cdef int count_descriptors() noexcept nogil:
    cdef dirent** entries
    cdef int at, count = scandirat(AT_FDCWD, "/proc/self/fd", &entries, NULL, NULL)
    if count < 0:
        return 0
    for at in range(count):
        free(entries[at])
    free(entries)
    return count - 3  # the listing's own, "." and ".."


cdef int check_descriptors(const Group* group) noexcept nogil:
    """Short of descriptors, rank 0 would report ranks as missing."""
    cdef int rounds = 0, held = count_descriptors()
    while 1U << rounds < group.size:
        rounds += 1
    cdef int needed = PER_RANK * (group.size - 1) + PER_ROUND * rounds + FOR_THE_ENGINE
    if held + needed <= descriptor_limit():
        return 0
    return fail(EMFILE, "rank 0 of %u needs %d descriptors besides the %d that are open, and may "
                "have %d in all; raise `ulimit -n`", group.size, needed, held, descriptor_limit())


cdef void set_address(Group* group, uint32_t rank, const char* address) noexcept nogil:
    snprintf(address_of(group, rank), NUMERIC_ADDRESS, "%.*s", NUMERIC_ADDRESS - 1, address)


cdef void localize(Group* group, const char* first_host, const char* zone) noexcept nogil:
    """The table is rank 0's view: a wildcard is on its host, and the zones are its own."""
    cdef char address[ADDRESS_TEXT]
    cdef uint32_t rank
    for rank in range(group.size):
        listed = address_of(group, rank)
        listed[NUMERIC_ADDRESS - 1] = 0
        if scope_of_text(listed) == SCOPE_WILDCARD:
            with_port_of(first_host, listed, address)
            set_address(group, rank, address)
        elif zone != NULL:
            with_zone(listed, zone, address)
            set_address(group, rank, address)


cdef int accept_rank(Group* group, const char* bound, skiff_endpoint* endpoint) noexcept nogil:
    """Returns 1 if it is a rank that was missing."""
    cdef Identity identity, earlier
    cdef int result = 0
    cdef bint is_ours = (identity_of(group, endpoint, &identity)
                         and identity.purpose == <unsigned>FOR_CONTROL)
    existing = control_of(group, identity.rank) if is_ours and identity.rank < group.size else NULL
    if not is_ours:  # one that guessed the port, or read an old entry, keeps searching
        send_control(endpoint, REJECT, EAGAIN if identity.unique_id else EINVAL, 0,
                     "rank 0 at that address belongs to another job; give each job its own address")
    elif identity.size != group.size or identity.rank >= group.size:
        result = fail(EINVAL, "rank %u says that the group has %u ranks, and rank 0 says %u",
                      identity.rank, identity.size, group.size)
    elif identity.rank and (existing == NULL or skiff_state(existing) & SKIFF_ENDED):
        if existing != NULL:  # it gave up, and is trying again
            group_disconnect(existing)
        group.members[identity.rank].connections[<int>FOR_CONTROL].open = endpoint
        send_control(endpoint, ACCEPT, 0, group.unique_id, bound)
        return existing == NULL
    elif (identity.rank and identity_of(group, existing, &earlier)
          and earlier.nonce == identity.nonce):
        send_control(endpoint, REJECT, EAGAIN, 0, "this rank has come by another address already")
    else:
        result = fail(EINVAL, "two processes have joined as rank %u", identity.rank)
    if result < 0:
        send_control(endpoint, REJECT, -result, 0, last_error())
    group_disconnect(endpoint)
    return result


cdef int accept_ranks(const Deadline* deadline, skiff_listener* listener,
                      const char* bound) noexcept nogil:
    cdef Group* group = deadline.group
    cdef uint32_t missing = group.size - 1, first = 1
    cdef skiff_endpoint* endpoint
    cdef int result = 0
    while missing and (result >= 0 or deadline_retry(deadline, &result)):
        result = (reservation_check(group.reservation)
                  or skiff_accept(listener, deadline_interval(deadline), &endpoint)
                  or accept_rank(group, bound, endpoint))
        missing -= result > 0
    if result != -ETIMEDOUT:
        return min(result, 0)
    while control_of(group, first) != NULL:
        first += 1
    return fail(ETIMEDOUT, "timed out with %u of %u ranks missing; the first is rank %u", missing,
                group.size, first)


cdef int collect_addresses(const Deadline* deadline) noexcept nogil:
    cdef Group* group = deadline.group
    cdef ControlMessage message
    cdef char ours[ADDRESS_TEXT]
    cdef char theirs[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    cdef uint32_t rank
    cdef int result
    for rank in range(1, group.size):
        endpoint = control_of(group, rank)
        result = await_control(deadline, endpoint, LISTENING, &message)
        if result < 0:
            return fail(-result, "rank %u did not finish joining: %s", rank, last_error())
        set_address(group, rank, message.text)
        if takes_zone(message.text) and socket_addresses(endpoint, ours, theirs) == 0:
            zone_of(ours, zone)
            with_zone(message.text, zone, theirs)
            set_address(group, rank, theirs)
    return 0


cdef int randomize(void* place, size_t length) noexcept nogil:
    return fail_system("cannot draw a name for the group") if getentropy(place, length) < 0 else 0


cdef int bootstrap_rank_0(const Deadline* deadline, const BootstrapInfo* info) noexcept nogil:
    cdef Group* group = deadline.group
    cdef skiff_listener* listener = NULL
    cdef char bound[ADDRESS_TEXT]
    cdef char own[ADDRESS_TEXT]
    cdef char reason[CONTROL_TEXT]
    cdef uint32_t rank
    # A port may pass to another job's rank, which a late connection must not take for one of us.
    cdef int result = (check_descriptors(group)
                       or randomize(&group.unique_id, sizeof(group.unique_id))
                       or reservation_take(info, &group.reservation))
    if result < 0:
        return result
    result = (rendezvous_open(group, info, &listener, bound)
              or group_listen(group, bound, FOR_COLLECTIVES, &group.listener, own))
    if result == 0:
        set_address(group, 0, own)
        result = (accept_ranks(deadline, listener, bound) or collect_addresses(deadline)
                  or reservation_check(group.reservation))
    cdef int reason_length = CONTROL_TEXT - 1 if result < 0 else 0
    snprintf(reason, sizeof(reason), "%.*s", reason_length, last_error())
    # Close it before anyone goes on, so that the next group may use its address.
    rendezvous_close(info, listener)
    for rank in range(1, group.size):
        endpoint = control_of(group, rank)
        # The connection thread will notice a rank that is lost by now.
        if endpoint != NULL and send_control(endpoint, REJECT if result else READY, -result, 0,
                                             reason) == 0:
            skiff_send(endpoint, group.addresses, 0 if result else group.size * NUMERIC_ADDRESS,
                       SKIFF_FOREVER)
    localize(group, "127.0.0.1:0", NULL)
    return fail(-result, "%s", reason) if result < 0 else 0


cdef int receive_addresses(Group* group, skiff_endpoint* endpoint) noexcept nogil:
    cdef uint64_t length = 0, expected = group.size * NUMERIC_ADDRESS
    cdef int result = -EINTR
    while result == -EINTR:
        result = skiff_recv(endpoint, group.addresses, expected, SKIFF_FOREVER, &length)
    return result or (0 if length == expected else fail(EPROTO, "rank 0 broke the protocol"))


cdef int bootstrap_other_rank(const Deadline* deadline, const BootstrapInfo* info) noexcept nogil:
    cdef Group* group = deadline.group
    cdef ControlMessage message
    cdef char ours[ADDRESS_TEXT]
    cdef char theirs[ADDRESS_TEXT]
    cdef char bound[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    control = &group.members[0].connections[<int>FOR_CONTROL]
    cdef int result = (randomize(&group.nonce, sizeof(group.nonce))
                       or find_rank_0(deadline, info, &control.open, &message))
    if result < 0:
        return result
    endpoint, group.unique_id = control.open, message.calls
    if socket_addresses(endpoint, ours, theirs) < 0:  # rank 0 has gone, and may have said why
        result = await_control(deadline, endpoint, READY, &message) or -ECONNRESET
        return fail(-result, "the group did not form: %s", last_error())
    # We listen on our own socket's address, since rank 0 may see that of a NAT or a proxy. On rank
    # 0's host that may be loopback, so there we listen where rank 0 does.
    cdef bint is_local = scope_of_text(ours) == SCOPE_LOOPBACK or is_same_host(ours, theirs)
    host = &message.text[0] if is_local else &ours[0]
    result = (group_listen(group, host, FOR_COLLECTIVES, &group.listener, bound)
              or send_control(endpoint, LISTENING, 0, 0, bound))
    # Rank 0 may have given up meanwhile, and then its reason is the better one.
    if result == 0 or group.listener != NULL:
        result = (await_control(deadline, endpoint, READY, &message)
                  or receive_addresses(group, endpoint))
    if result < 0:
        return fail(-result, "the group did not form: %s", last_error())
    zone_of(ours, zone)
    localize(group, theirs, NULL if is_local else &zone[0])
    return 0


cdef int group_bootstrap(const Deadline* deadline, const BootstrapInfo* info) noexcept nogil:
    """Rank 0 holds a control connection for every rank, and one stream of tcp is the cheapest."""
    cdef Group* group = deadline.group
    return (settings_resolve(group.settings, &group.control_settings)
            or skiff_settings_set(group.control_settings, "transport", "tcp")
            or skiff_settings_set(group.control_settings, "tcp_streams", "1")
            or (bootstrap_rank_0 if info.rank == 0 else bootstrap_other_rank)(deadline, info))
