"""Rank 0's entry in a store or a file: the group's name in hex, then addresses, between spaces.

A rank 0 that is killed leaves its entry behind. No later one answers to that name.
"""
from libc.errno cimport ENOENT
from libc.stdio cimport rename, snprintf
from libc.stdlib cimport free
from libc.string cimport strcpy, strerror, strlen, strrchr
from posix.fcntl cimport O_CLOEXEC, O_RDONLY
from posix.unistd cimport close, unlink

from pyx.base.errors cimport fail, fail_system
from pyx.base.files cimport (
    AT_FDCWD, Bytes, file_read_whole, file_write_whole, folders_make_above, openat,
)
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.hosts cimport (
    is_wildcard, join_host_and_port, visit_own_addresses, with_port_of, with_zone,
)
from pyx.includes.linux cimport PATH_MAX

cdef enum:
    MAX_ADDRESSES = 12

cdef struct Draft:
    const char* door
    int addresses
    char text[ENTRY_TEXT]


cdef bint add_address(void* context, const char* host) noexcept nogil:
    cdef Draft* draft = <Draft*>context
    cdef char address[ADDRESS_TEXT]
    cdef size_t length = strlen(draft.text)
    with_port_of(host, draft.door, address)
    if length + 1 + strlen(address) >= ENTRY_TEXT:
        return True
    draft.text[length] = c' '
    strcpy(&draft.text[length + 1], address)
    draft.addresses += 1
    return draft.addresses == MAX_ADDRESSES


cdef int write_file(const char* file, const char* text) noexcept nogil:
    cdef char draft[PATH_MAX + 8]
    snprintf(draft, sizeof(draft), "%s.new", file)
    unlink(draft)
    if (folders_make_above(draft) < 0 or file_write_whole(AT_FDCWD, draft, text, strlen(text)) < 0
            or rename(draft, file) < 0):
        return fail_system("set group_folder or group_address: cannot write %s", file)
    return 0


cdef void read_file(const char* file, char* entry) noexcept nogil:
    cdef Bytes content
    cdef char path[PATH_MAX]
    cdef const char* slash = strrchr(file, c'/')
    snprintf(path, sizeof(path), "%.*s", <int>(slash - file), file)
    # Opening the folder makes NFS forget that the file was missing.
    cdef int folder = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC)
    if folder < 0:
        return
    if file_read_whole(folder, slash + 1, &content) == 0:
        snprintf(entry, ENTRY_TEXT, "%s", <char*>content.data)
        free(<void*>content.data)
    close(folder)


cdef int check_store(int result) noexcept nogil:
    return fail(-result, "the group's store failed: %s", strerror(-result)) if result < 0 else 0


cdef int entry_publish(const Seat* seat, uint64_t name, const char* door,
                       const char* best) noexcept nogil:
    cdef Draft draft
    cdef char address[ADDRESS_TEXT]
    draft.door, draft.addresses = door, 0
    snprintf(draft.text, ENTRY_TEXT, "%016lx", name)
    if is_wildcard(door):
        join_host_and_port(seat.this_host, 0, address)
        add_address(&draft, address)
    with_zone(best, "", address)
    add_address(&draft, address)
    if is_wildcard(door):
        visit_own_addresses(add_address, &draft)
    cdef int result = write_file(seat.file, draft.text) if seat.file[0] else 0
    if seat.store.set != NULL:
        return check_store(seat.store.set(seat.store.context, seat.key, draft.text))
    return 0 if seat.first_host[0] else result  # the others can do without the file


cdef void entry_withdraw(const Seat* seat) noexcept nogil:
    if seat.file[0]:
        unlink(seat.file)
    if seat.store.set != NULL:
        seat.store.set(seat.store.context, seat.key, "")


cdef int entry_read(const Seat* seat, char* entry) noexcept nogil:
    cdef int result = -ENOENT
    if seat.store.get != NULL:
        result = seat.store.get(seat.store.context, seat.key, entry, ENTRY_TEXT)
    entry[0 if result < 0 else ENTRY_TEXT - 1] = 0
    if not entry[0] and seat.file[0]:
        read_file(seat.file, entry)
    return 0 if result == -ENOENT else check_store(result)
