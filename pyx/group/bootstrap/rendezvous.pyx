"""Where rank 0 listens during the bootstrap, and the entry that tells the others.

The entry is in a store or a file: the unique id in hex, then addresses, between spaces. A rank 0
that is killed leaves its entry behind. No later rank 0 accepts that id.
"""
from libc.errno cimport EADDRINUSE, ENOENT
from libc.stdint cimport uint64_t
from libc.stdio cimport rename, snprintf
from libc.stdlib cimport free
from libc.string cimport strcpy, strerror, strlen, strrchr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.unistd cimport close, unlink

from pyx.base.errors cimport fail, fail_system, last_error
from pyx.base.files cimport AT_FDCWD, Bytes, file_read_whole, file_write_whole, folders_make_above
from pyx.base.interfaces cimport SCOPE_WILDCARD
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.bootstrap.launchers cimport DERIVED_PORTS, derived_port, has_entry
from pyx.group.core.addresses cimport (
    MAX_ZONE, is_named, join_host_and_port, scope_of_text, takes_zone, visit_own_addresses,
    with_port_of, with_zone, zone_of,
)
from pyx.group.core.control cimport group_listen
from pyx.group.core.types cimport FOR_CONTROL
from pyx.includes.api cimport skiff_listener_address, skiff_listener_close
from pyx.includes.linux cimport PATH_MAX


cdef enum:
    MAX_ADDRESSES = 12

cdef struct Entry:
    const char* bound
    int addresses
    char text[ENTRY_TEXT]


cdef bint add_address(void* context, const char* host) noexcept nogil:
    cdef Entry* entry = <Entry*>context
    cdef char address[ADDRESS_TEXT]
    cdef size_t length = strlen(entry.text)
    with_port_of(host, entry.bound, address)
    if length + 1 + strlen(address) >= ENTRY_TEXT:
        return True
    entry.text[length] = c' '
    strcpy(&entry.text[length + 1], address)
    entry.addresses += 1
    return entry.addresses == MAX_ADDRESSES


cdef int write_file(const char* file, const char* text) noexcept nogil:
    cdef char temporary[PATH_MAX + 8]
    snprintf(temporary, sizeof(temporary), "%s.new", file)
    unlink(temporary)
    if (folders_make_above(temporary) < 0
            or file_write_whole(AT_FDCWD, temporary, text, strlen(text)) < 0
            or rename(temporary, file) < 0):
        return fail_system("set group_folder or group_address: cannot write %s", file)
    return 0


cdef void read_file(const char* file, char* entry) noexcept nogil:
    cdef Bytes content
    cdef char path[PATH_MAX]
    cdef const char* slash = strrchr(file, c'/')
    snprintf(path, sizeof(path), "%.*s", <int>(slash - file), file)
    # Opening the folder makes NFS forget that the file was missing.
    cdef int folder = open(path, O_RDONLY | O_CLOEXEC)
    if folder < 0:
        return
    if file_read_whole(folder, slash + 1, &content) == 0:
        snprintf(entry, ENTRY_TEXT, "%s", <char*>content.data)
        free(<void*>content.data)
    close(folder)


cdef int check_store(int result) noexcept nogil:
    return fail(-result, "the group's store failed: %s", strerror(-result)) if result < 0 else 0


cdef int entry_publish(const BootstrapInfo* info, uint64_t unique_id, const char* bound,
                       const char* best) noexcept nogil:
    """`bound` is where rank 0 listens, and `best` the address that its listener gives out."""
    cdef Entry entry
    cdef char address[ADDRESS_TEXT]
    entry.bound, entry.addresses = bound, 0
    snprintf(entry.text, ENTRY_TEXT, "%016lx", unique_id)
    if scope_of_text(bound) == SCOPE_WILDCARD:
        join_host_and_port(info.this_host, 0, address)
        add_address(&entry, address)
    with_zone(best, "", address)
    add_address(&entry, address)
    if scope_of_text(bound) == SCOPE_WILDCARD:
        visit_own_addresses(add_address, &entry)
    cdef int result = write_file(info.file, entry.text) if info.file[0] else 0
    if info.store.set != NULL:
        return check_store(info.store.set(info.store.context, info.key, entry.text))
    return 0 if info.first_host[0] else result  # the others can do without the file


cdef int entry_read(const BootstrapInfo* info, char* entry) noexcept nogil:
    cdef int result = -ENOENT
    if info.store.get != NULL:
        result = info.store.get(info.store.context, info.key, entry, ENTRY_TEXT)
    entry[0 if result < 0 else ENTRY_TEXT - 1] = 0
    if not entry[0] and info.file[0]:
        read_file(info.file, entry)
    return 0 if result == -ENOENT else check_store(result)


cdef int listen_at_given(const Group* group, const char* given, skiff_listener** listener,
                         char* bound) noexcept nogil:
    """A name may resolve to loopback here, or not yet at all, so it stands for every interface."""
    cdef char address[ADDRESS_TEXT]
    cdef char zone[MAX_ZONE]
    with_port_of(<const char*>"*:0" if is_named(given) else given, given, address)
    cdef int result = group_listen(group, address, FOR_CONTROL, listener, bound)
    if result in (0, -EADDRINUSE) or not takes_zone(given):
        return result
    with_zone(given, "", address)
    zone_of(address, zone)
    with_zone(given, zone, address)
    return group_listen(group, address, FOR_CONTROL, listener, bound) if zone[0] else result


cdef int listen_at_derived(const Group* group, const BootstrapInfo* info, skiff_listener** listener,
                           char* bound) noexcept nogil:
    cdef char address[ADDRESS_TEXT]
    cdef int index, result = 0
    for index in range(DERIVED_PORTS):
        join_host_and_port("*", derived_port(info, index), address)
        result = group_listen(group, address, FOR_CONTROL, listener, bound)
        if result != -EADDRINUSE:
            return result
    return group_listen(group, "*:0", FOR_CONTROL, listener, bound) if has_entry(info) else result


cdef int rendezvous_open(const Group* group, const BootstrapInfo* info, skiff_listener** listener,
                         char* bound) noexcept nogil:
    cdef int result = (listen_at_derived(group, info, listener, bound) if info.first_host[0]
                       else listen_at_given(group, info.address, listener, bound))
    if result < 0 and info.job:
        return fail(-result, "%s, through the group_address setting", last_error())
    if result < 0 or not has_entry(info):
        return result
    return entry_publish(info, group.unique_id, bound, skiff_listener_address(listener[0]))


cdef void rendezvous_close(const BootstrapInfo* info, skiff_listener* listener) noexcept nogil:
    if listener == NULL:
        return
    if info.file[0]:
        unlink(info.file)
    if info.store.set != NULL:
        info.store.set(info.store.context, info.key, "")
    skiff_listener_close(listener)
