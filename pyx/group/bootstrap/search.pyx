"""How another rank finds rank 0.

It connects to the address that it was given, or to those in rank 0's entry, best first. If those
fail, it scans the ports derived from the job's name, on each of the job's nodes. No attempt waits
for another to time out. If two get through, rank 0 accepts only one.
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
from pyx.group.bootstrap.launchers cimport (
    DERIVED_PORTS, MAX_HOST, derived_port, has_entry, nodelist_nth,
)
from pyx.group.bootstrap.rendezvous cimport ENTRY_TEXT, entry_read
from pyx.group.core.addresses cimport host_length, join_host_and_port, with_zone
from pyx.group.core.control cimport group_connect, group_disconnect, recv_control
from pyx.group.core.deadline cimport count_event, deadline_interval, deadline_retry
from pyx.group.core.types cimport ACCEPT, CONTROL_TEXT, FOR_CONTROL, REJECT
from pyx.includes.api cimport (
    SKIFF_CAN_RECV, SKIFF_ENDED, SKIFF_WATCH_WAITING, skiff_connect_wait, skiff_state,
    skiff_unwatch, skiff_watch, skiff_watcher,
)
from pyx.includes.atomic cimport atomic_get
from pyx.includes.linux cimport EKEYREJECTED
from pyx.includes.threads cimport futex_wait, now


cdef enum:
    MAX_ATTEMPTS = 32  # of each kind

cdef const double MIN_BACKOFF = 0.002
cdef const double MAX_BACKOFF = 0.2
cdef const double HEAD_START = 0.5  # of an address over the next best
cdef const double SCAN_INTERVAL = 0.05
cdef const double SCAN_PAUSE = 1

cdef struct Attempt:
    char address[ADDRESS_TEXT]
    skiff_endpoint* endpoint
    skiff_watcher* watcher
    double started, due, backoff
    bint has_failed

cdef struct Attempts:
    Attempt all[MAX_ATTEMPTS]
    int count
    uint64_t unique_id  # that rank 0 must have; 0 at a given address

cdef struct Search:
    const Deadline* deadline
    const BootstrapInfo* info
    Attempts listed   # given, or from the entry
    Attempts derived  # the first host at the first derived port
    Attempts scanned  # every node at every derived port, in turn
    unsigned long next_node
    int next_port, next_slot
    double scan_due, entry_due, entry_backoff, wake_time
    char entry[ENTRY_TEXT]
    char error_text[CONTROL_TEXT]  # the one to report at a timeout
    bint has_key_mismatch
    int events
    skiff_endpoint** endpoint
    ControlMessage* response


cdef bint is_due(Search* search, double time) noexcept nogil:
    if now() >= time:
        return True
    search.wake_time = min(search.wake_time, time)
    return False


cdef inline double back_off(double backoff) noexcept nogil:
    return min(max(2 * backoff, MIN_BACKOFF), MAX_BACKOFF)


cdef void add_once(Attempts* attempts, const char* address) noexcept nogil:
    cdef int at
    for at in range(attempts.count):
        if strcmp(attempts.all[at].address, address) == 0:
            return
    if attempts.count < MAX_ATTEMPTS:
        snprintf(attempts.all[attempts.count].address, ADDRESS_TEXT, "%s", address)
        attempts.count += 1


cdef void add_address(Attempts* attempts, const char* address) noexcept nogil:
    """The zone may have been meant for another machine. Without one, every zone is tried."""
    cdef char bare[ADDRESS_TEXT]
    with_zone(address, "", bare)
    add_once(attempts, address)
    add_once(attempts, bare)


cdef void disconnect(Attempt* attempt) noexcept nogil:
    skiff_unwatch(attempt.watcher)
    if attempt.endpoint != NULL:
        group_disconnect(attempt.endpoint)
    attempt.endpoint, attempt.watcher = NULL, NULL


cdef void clear(Attempts* attempts) noexcept nogil:
    cdef int at
    for at in range(attempts.count):
        disconnect(&attempts.all[at])
    memset(attempts, 0, sizeof(Attempts))


cdef int refresh_entry(Search* search) noexcept nogil:
    cdef char entry[ENTRY_TEXT]
    cdef char address[ADDRESS_TEXT]
    cdef char ours[ADDRESS_TEXT]
    cdef char* at
    if not has_entry(search.info) or not is_due(search, search.entry_due):
        return 0
    cdef int result = entry_read(search.info, entry)
    search.entry_backoff = back_off(search.entry_backoff)
    search.entry_due = now() + search.entry_backoff
    is_due(search, search.entry_due)
    if result < 0 or not entry[0] or strcmp(entry, search.entry) == 0:
        return result
    strcpy(search.entry, entry)
    clear(&search.listed)
    search.listed.unique_id = strtoull(entry, &at, 16)
    while search.listed.unique_id and at[0] == c' ':
        snprintf(address, ADDRESS_TEXT, "%.*s", <int>strcspn(at + 1, " "), at + 1)
        at += 1 + strcspn(at + 1, " ")
        if search.listed.count == 0 and search.info.first_host[0] and search.info.nodes == NULL:
            # MASTER_ADDR is how this machine is known to reach rank 0's.
            join_host_and_port(search.info.first_host, atoi(address + host_length(address) + 1),
                               ours)
            add_address(&search.listed, ours)
        add_address(&search.listed, address)
    return 0


cdef bint is_transient(const Search* search, const Attempts* attempts, int error) noexcept nogil:
    """Only a given address is sure to be rank 0's. Another may be out of date, or a wrong guess."""
    if attempts == &search.scanned or error in (EAGAIN, ECONNREFUSED, ECONNRESET, EHOSTDOWN,
                                                EHOSTUNREACH, ETIMEDOUT):
        return True
    if attempts == &search.derived:
        return error == EPROTO or (error == EKEYREJECTED and search.info.store.get != NULL)
    return error in (EINVAL, EPROTO) and attempts.unique_id != 0


cdef int note_failure(Search* search, Attempts* attempts, Attempt* attempt,
                      int error) noexcept nogil:
    disconnect(attempt)
    if not is_transient(search, attempts, error):
        return fail(error, "cannot reach rank 0: %s", last_error())
    best = &search.listed if search.listed.count else &search.derived
    if error == EKEYREJECTED or (attempt == &best.all[0] and not search.has_key_mismatch):
        snprintf(search.error_text, CONTROL_TEXT, "%.*s", CONTROL_TEXT - 1, last_error())
        search.has_key_mismatch = error == EKEYREJECTED
    attempt.has_failed, attempt.backoff = True, back_off(attempt.backoff)
    attempt.due = now() + attempt.backoff
    return 0


cdef int start(Search* search, Attempts* attempts, Attempt* attempt) noexcept nogil:
    attempt.started = now()
    cdef int result = (group_connect(search.deadline.group, attempt.address, FOR_CONTROL,
                                     attempts.unique_id, &attempt.endpoint)
                       or skiff_watch(attempt.endpoint, SKIFF_WATCH_WAITING, count_event,
                                      &search.events, &attempt.watcher))
    return note_failure(search, attempts, attempt, -result) if result < 0 else 0


cdef int check_response(Search* search, Attempts* attempts, Attempt* attempt) noexcept nogil:
    """Returns 1 once rank 0 has accepted us."""
    cdef ControlMessage* message = search.response
    endpoint = attempt.endpoint
    if endpoint == NULL or not skiff_state(endpoint) & (SKIFF_CAN_RECV | SKIFF_ENDED):
        return 0
    cdef int result = skiff_connect_wait(endpoint, 0) or recv_control(endpoint, message, 1)
    if result == 0 and message.kind == <unsigned>ACCEPT:
        search.endpoint[0], attempt.endpoint = attempt.endpoint, NULL
        return 1
    if result == 0 and message.kind != <unsigned>REJECT:
        result = fail(EPROTO, "a rank broke the protocol")
    elif result == 0:
        result = fail(message.code if message.code > 0 else EPROTO, "%s", message.text)
        if result != -EAGAIN:
            return fail(-result, "the group did not form: %s", message.text)
    return note_failure(search, attempts, attempt, -result)


cdef int advance(Search* search, Attempts* attempts, bint* may_start) noexcept nogil:
    """Leaves `may_start` true if every address has failed, or has had its head start."""
    cdef int at = 0, result = 0
    while result == 0 and at < attempts.count:
        attempt = &attempts.all[at]
        if may_start[0] and attempt.endpoint == NULL and is_due(search, attempt.due):
            result = start(search, attempts, attempt)
        result = result or check_response(search, attempts, attempt)
        if may_start[0] and attempt.endpoint == NULL:
            search.wake_time = min(search.wake_time, attempt.due)
        may_start[0] = may_start[0] and (attempt.has_failed
                                         or is_due(search, attempt.started + HEAD_START))
        at += 1
    return result


cdef int scan(Search* search) noexcept nogil:
    """One address at a time, so that a large job does not flood its nodes or its name server."""
    cdef const BootstrapInfo* info = search.info
    cdef char host[MAX_HOST]
    cdef Attempt* attempt = &search.scanned.all[search.next_slot]
    if not is_due(search, search.scan_due):
        return 0
    search.scan_due = now() + SCAN_INTERVAL
    search.wake_time = min(search.wake_time, search.scan_due)
    search.next_node += 1
    if info.nodes == NULL or not nodelist_nth(info.nodes, search.next_node, host, MAX_HOST):
        strcpy(host, info.first_host)
        search.next_node, search.next_port = 0, (search.next_port + 1) % DERIVED_PORTS
        if search.next_port == 0:
            search.scan_due = now() + SCAN_PAUSE
            return 0
    search.next_slot = (search.next_slot + 1) % MAX_ATTEMPTS
    if attempt.endpoint != NULL and skiff_connect_wait(attempt.endpoint, 0) == 0:
        return 0  # rank 0 may be about to accept this one
    disconnect(attempt)
    join_host_and_port(host, derived_port(info, search.next_port), attempt.address)
    return start(search, &search.scanned, attempt)


cdef int search_step(Search* search) noexcept nogil:
    cdef bint may_start = True, never = False
    cdef int result = (refresh_entry(search) or advance(search, &search.listed, &may_start)
                       or advance(search, &search.derived, &may_start))
    if result == 0 and may_start and search.derived.count:
        result = scan(search)
    return result or advance(search, &search.scanned, &never)


cdef int add_cause(const Search* search, int result) noexcept nogil:
    cdef const BootstrapInfo* info = search.info
    best = &search.listed if search.listed.count else &search.derived
    if search.error_text[0]:
        return fail(-result, "%s while waiting for rank 0: %s", last_error(), search.error_text)
    if best.count:
        return fail(-result, "%s while waiting for rank 0: %s has not answered", last_error(),
                    best.all[0].address)
    if info.store.get != NULL:
        return fail(-result, "%s while waiting for rank 0: it has not set '%s' in the store",
                    last_error(), info.key)
    return fail(-result, "%s while waiting for rank 0: it has not written %s. If the machines do "
                "not share that folder, set group_address", last_error(), info.file)


cdef int run_search(Search* search) noexcept nogil:
    cdef int result = 0, events
    while result == 0:
        events, search.wake_time = atomic_get(&search.events), INFINITY
        result = search_step(search)
        if result == 0:
            futex_wait(&search.events, events,
                       min(search.wake_time, now() + deadline_interval(search.deadline)))
            result = -ETIMEDOUT
            result = 0 if deadline_retry(search.deadline, &result) else add_cause(search, result)
    return min(result, 0)


cdef int find_rank_0(const Deadline* deadline, const BootstrapInfo* info, skiff_endpoint** endpoint,
                     ControlMessage* response) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef Search* search = <Search*>calloc(1, sizeof(Search))
    if search == NULL:
        return fail_memory()
    search.deadline, search.info = deadline, info
    search.endpoint, search.response = endpoint, response
    if info.first_host[0]:
        search.derived.unique_id = search.scanned.unique_id = info.job
        search.scanned.count, search.scan_due = MAX_ATTEMPTS, now() + HEAD_START
        join_host_and_port(info.first_host, derived_port(info, 0), address)
        add_address(&search.derived, address)
    elif not has_entry(info):
        add_address(&search.listed, info.address)
    cdef int result = run_search(search)
    clear(&search.listed)
    clear(&search.derived)
    clear(&search.scanned)
    free(search)
    return result
