"""skiff_group.h's calls to join, query and leave a group."""
from libc.errno cimport EINVAL, ETIMEDOUT
from libc.stdint cimport INT64_MAX, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset, strcmp, strlen

from pyx.base.errors cimport fail, fail_memory, last_error, struct_export, struct_import
from pyx.base.fork cimport current_generation, fork_guard
from pyx.base.settings.store cimport settings_resolve
from pyx.base.sockets cimport ADDRESS_TEXT, address_check, address_is_unix
from pyx.base.system cimport deadline_after
from pyx.group.bootstrap.exchange cimport group_bootstrap
from pyx.group.bootstrap.launchers cimport (
    MAX_HOST, BootstrapInfo, has_entry, info_from_launcher, launcher_job,
)
from pyx.group.bootstrap.reservation cimport reservation_drop
from pyx.group.collectives.shm_channel cimport shm_channel_close
from pyx.group.core.abort cimport abort_apply, group_changed, group_check
from pyx.group.core.addresses cimport host_length
from pyx.group.core.connections cimport (
    connection_thread_start, connection_thread_stop, group_endpoint,
)
from pyx.group.core.control cimport send_control
from pyx.group.core.deadline cimport deadline_interval, deadline_retry
from pyx.group.core.types cimport (
    CONTROL_TEXT, FOR_COLLECTIVES, FOR_CONTROL, FOR_PROGRAM, LEAVE, MAX_MESSAGE, NUMERIC_ADDRESS,
    Deadline, Group, Member, control_of,
)
from pyx.includes.api cimport (
    SKIFF_FOREVER, skiff_close, skiff_counters, skiff_endpoint, skiff_listener_close,
    skiff_listener_shutdown, skiff_settings_free, skiff_settings_number, skiff_shutdown,
    skiff_stats, skiff_unwatch,
)
from pyx.includes.atomic cimport atomic_get, atomic_get_pointer, atomic_set, atomic_swap
from pyx.includes.group_api cimport SKIFF_MAX_RANKS, skiff_group, skiff_group_spec
from pyx.includes.linux cimport gethostname
from pyx.includes.threads cimport futex_wait, futex_wake, now


# For a connection's last transfers, once they no longer matter.
cdef const double SHUTDOWN_TIMEOUT = 1
cdef int bootstrap_lock  # 1 + the generation of a thread that is joining the launcher's job


cdef int info_from_spec(const skiff_group_spec* spec, BootstrapInfo* info) noexcept nogil:
    if spec.rank >= spec.ranks:
        return fail(EINVAL, "a group of %u has no rank %u", spec.ranks, spec.rank)
    info.rank, info.size = spec.rank, spec.ranks
    snprintf(info.address, ADDRESS_TEXT, "%s", spec.address if spec.address != NULL
             else <const char*>"*:0")
    if spec.store != NULL:
        gethostname(info.this_host, MAX_HOST - 1)
    elif spec.address == NULL:
        return fail(EINVAL, "a group with a rank and a size needs rank 0's address, or a store")
    else:
        info.job = launcher_job(spec.rank, spec.ranks)
    return 0


cdef int check_address(const BootstrapInfo* info) noexcept nogil:
    if address_is_unix(info.address):
        return fail(EINVAL, "a group's address is host:port, not '%s'", info.address)
    if (strcmp(info.address + host_length(info.address), ":0") == 0
            and not (has_entry(info) or info.first_host[0])):
        return fail(EINVAL, "the other ranks could not find rank 0 at port 0; choose a port")
    return address_check(info.address)


cdef int fill_info(Group* group, const skiff_group_spec* spec, BootstrapInfo* info) noexcept nogil:
    memset(info, 0, sizeof(BootstrapInfo))
    if spec.address != NULL and strlen(spec.address) >= ADDRESS_TEXT:
        return fail(EINVAL, "the address is longer than any host:port")
    if spec.store != NULL:
        if struct_import(&info.store, sizeof(info.store), spec.store) < 0:
            return -EINVAL
        if info.store.set == NULL or info.store.get == NULL:
            return fail(EINVAL, "a store needs both set and get")
    cdef int result = (info_from_spec(spec, info) if spec.ranks
                       else info_from_launcher(group.settings, spec.address, info))
    snprintf(info.key, sizeof(info.key), "skiff/group/%lx", info.job)
    return result or (check_address(info) if info.size > 1 else 0)


cdef int bootstrap_exclusively(const Deadline* deadline, const BootstrapInfo* info) noexcept nogil:
    """A job's groups share one entry and one port, so a process forms them one at a time."""
    cdef int ours = deadline.group.generation + 1, result
    while atomic_swap(&bootstrap_lock, ours) == ours:
        futex_wait(&bootstrap_lock, ours, now() + deadline_interval(deadline))
        result = -ETIMEDOUT
        if not deadline_retry(deadline, &result):
            return fail(-result, "%s while another thread formed a group", last_error())
    result = group_bootstrap(deadline, info)
    atomic_set(&bootstrap_lock, 0)
    futex_wake(&bootstrap_lock)
    return result


cdef int allocate(Group* group, const BootstrapInfo* info) noexcept nogil:
    cdef uint32_t rank
    if info.size > SKIFF_MAX_RANKS:
        return fail(EINVAL, "a group has at most %d ranks, not %u", SKIFF_MAX_RANKS, info.size)
    group.members = <Member*>calloc(info.size, sizeof(Member))
    group.addresses = <char*>calloc(info.size, NUMERIC_ADDRESS)
    group.messages[0], group.messages[1] = <char*>malloc(MAX_MESSAGE), <char*>malloc(MAX_MESSAGE)
    if not (group.members and group.addresses and group.messages[0] and group.messages[1]):
        return fail_memory()
    group.rank, group.size, group.job = info.rank, info.size, info.job
    group.spin_time = skiff_settings_number(group.settings, "spin_time")
    for rank in range(group.size):
        group.members[rank].group = group
    return 0


cdef public int skiff_group_join(const skiff_group_spec* given, double timeout,
                                 skiff_group** out) noexcept nogil:
    cdef skiff_group_spec spec
    cdef BootstrapInfo info
    cdef char reason[2 * CONTROL_TEXT]
    memset(&spec, 0, sizeof(spec))
    if given != NULL and struct_import(&spec, sizeof(spec), given) < 0:
        return -EINVAL
    cdef Group* group = <Group*>calloc(1, sizeof(Group))
    if group == NULL:
        return fail_memory()
    fork_guard()
    group.generation, group.last_call = current_generation(), INT64_MAX
    group.interrupted, group.context = spec.interrupted, spec.context
    cdef Deadline deadline = Deadline(group, deadline_after(timeout))
    cdef int result = (settings_resolve(spec.settings, &group.settings)
                       or fill_info(group, &spec, &info) or allocate(group, &info))
    if result == 0 and group.size > 1:
        result = ((group_bootstrap(&deadline, &info) if spec.ranks
                   else bootstrap_exclusively(&deadline, &info)) or connection_thread_start(group))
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
    cdef Deadline deadline = Deadline(<Group*>handle, deadline_after(timeout))
    cdef int result = group_check(deadline.group)
    if result < 0:
        return result
    if rank >= deadline.group.size or rank == deadline.group.rank:
        return fail(EINVAL, "rank %u of %u has no peer of rank %u", deadline.group.rank,
                    deadline.group.size, rank)
    result = group_endpoint(&deadline, rank, FOR_PROGRAM, peer)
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
        endpoint = atomic_get_pointer(&group.members[rank].connections[<int>FOR_COLLECTIVES].open)
        if endpoint != NULL and skiff_stats(<skiff_endpoint*>endpoint, &each) == 0:
            count += 1
            for at in range(1, sizeof(total) // sizeof(uint64_t)):  # all but the size
                (<uint64_t*>&total)[at] += (<uint64_t*>&each)[at]
    return result or struct_export(out, &total, sizeof(total)) or count


cdef void send_leave(Group* group) noexcept nogil:
    cdef char reason[CONTROL_TEXT]
    snprintf(reason, sizeof(reason), "rank %u has left it", group.rank)
    if group.rank:
        send_control(control_of(group, 0), LEAVE, 0, group.calls, reason)
    abort_apply(group, LEAVE, group.calls, reason)


cdef public void skiff_group_shutdown(skiff_group* handle) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef uint32_t rank
    cdef int purpose
    if (group == NULL or group.generation != current_generation()
            or atomic_swap(&group.closing, True)):
        return
    # Over a slow network, the others may still need what we sent in the last collective.
    cdef bint is_healthy = (atomic_get(&group.has_thread) and not atomic_get(&group.busy)
                            and atomic_get(&group.last_call) > 0)
    reservation_drop(group.reservation)
    if atomic_get(&group.has_thread):
        connection_thread_stop(group)
        send_leave(group)
    group_changed(group)
    for rank in range(group.size):
        for purpose in range(<int>FOR_CONTROL + 1):
            skiff_shutdown(group.members[rank].connections[purpose].open, SKIFF_FOREVER
                           if is_healthy or purpose == FOR_PROGRAM else SHUTDOWN_TIMEOUT)
    skiff_listener_shutdown(group.listener)


cdef public void skiff_group_close(skiff_group* handle) noexcept nogil:
    cdef Group* group = <Group*>handle
    cdef uint32_t rank
    cdef int purpose
    skiff_group_shutdown(handle)
    if group == NULL or group.generation != current_generation():
        return
    for rank in range(group.size):
        shm_channel_close(&group.members[rank])
        for purpose in range(<int>FOR_CONTROL + 1):
            connection = &group.members[rank].connections[purpose]
            skiff_unwatch(connection.watcher)
            skiff_shutdown(connection.pending, 0)
            skiff_close(connection.pending)
            skiff_close(connection.open)
        free(group.members[rank].unreachable)
    skiff_unwatch(group.watcher)
    skiff_listener_close(group.listener)
    skiff_settings_free(group.settings)
    skiff_settings_free(group.control_settings)
    free(group.members)
    free(group.addresses)
    free(group.messages[0])
    free(group.messages[1])
    free(group)
