"""Reaches the peer's windows: by mapping their file, or else by cross-memory attach.

Whoever gets a file can write all of it for as long as it exists: a read-only descriptor can be
opened again through /proc. So another user gets only a file that is made for one writable window
and freed with it.
"""
from libc.errno cimport (
    EAGAIN, EBADFD, EFAULT, EMFILE, ENOBUFS, ENOMEM, ENXIO, EPERM, EPROTO, ESRCH, ETOOMANYREFS,
    errno,
)
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, strerror, strlen

from pyx.includes.api cimport SKIFF_WRITABLE
from pyx.includes.atomic cimport atomic_get
from pyx.includes.limits cimport append_descriptor_remedy, append_mapping_remedy
from pyx.includes.linux cimport process_vm_readv, process_vm_writev
from pyx.includes.passing cimport send_descriptors
from pyx.includes.users cimport REGION_IS_ALLOTTED, peer_is_our_user
from transports.common.host cimport engine
from transports.contract cimport SKIFF_TOKEN_LENGTH
from transports.shm.descriptors cimport file_is_short, file_may_shrink, receive_descriptors
from transports.shm.link cimport Link
from transports.shm.mappings cimport mapping_drop, mapping_hold

cdef struct Key:
    uint64_t address  # 0 if the owner forbids cross-memory attach
    uint64_t file_offset
    int file  # the owner's descriptor, if a copy travels on the Unix socket ahead of the key
    uint32_t file_error


cdef int region_expose(void* handle, const skiff_region* region, void* out) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint same_user = peer_is_our_user(link.socket)
    if not same_user and not region.access & REGION_IS_ALLOTTED:
        return engine().fail(EPERM, "the peer is another user, who would keep direct access beyond "
                             "the window and after its close; such a peer maps only host memory "
                             "that was allocated for peers")
    cdef Key key = Key(0, region.file_offset, -1, 0)
    if link.cross_memory and same_user:
        key.address, link.ours.token_address = <uint64_t>region.memory, <uint64_t>&link.token[0]
    if region.file >= 0 and region.length > 0:
        link.seen_consumed = atomic_get(&link.theirs.consumed)
        if send_descriptors(link.socket, "", 1, &region.file, 1) > 0:
            key.file = region.file
        else:
            key.file_error = errno
        if key.file_error == EAGAIN:
            return -EAGAIN
    memcpy(out, &key, sizeof(key))
    return sizeof(key)


cdef int map_file(Link* link, const Key* key, uint64_t length, uint32_t access,
                  skiff_reach* reach) noexcept nogil:
    """Returns an errno value."""
    cdef char nothing
    cdef int file
    if receive_descriptors(link.socket, &nothing, 1, &file, 1) < 0:
        return errno
    if file < 0:
        return EMFILE
    cdef int error = (EBADFD if not peer_is_our_user(link.socket) and file_may_shrink(file)
                      else ENXIO if file_is_short(file, key.file_offset, length)
                      else mapping_hold(link, file, key.file, key.file_offset, length,
                                        access & SKIFF_WRITABLE != 0, &reach.mapped))
    engine().drop(file)
    return error


cdef void say_why_not_mapped(int error, char* text, size_t capacity) noexcept nogil:
    cdef const char* cause = strerror(error)
    if error == 0:
        cause = "the memory is not Skiff's (allocate it with skiff.zeros or skiff_alloc)"
    elif error == ENXIO:
        cause = "the window goes beyond the end of its file"
    elif error == EBADFD:
        cause = "the owner is another user, and could shrink the file under our mapping"
    elif error == ENOBUFS:
        cause = "windows have taken half of this process's mappings"
    snprintf(text, capacity, "mapped: %s", cause)
    if error == EMFILE or error == ETOOMANYREFS:
        append_descriptor_remedy(text, capacity)
    elif error == ENOBUFS or error == ENOMEM:
        append_mapping_remedy(text, capacity)


cdef const char* why_not_cross_memory(Link* link, const Key* key) noexcept nogil:
    cdef unsigned char token[SKIFF_TOKEN_LENGTH]
    cdef iovec local = iovec(&token[0], sizeof(token))
    cdef iovec remote = iovec(<void*>link.theirs.token_address, sizeof(token))
    if not peer_is_our_user(link.socket):  # its process could become a privileged one, by exec
        return "the peer is another user"
    if not link.cross_memory or key.address == 0:
        return "shm_cross_memory is off on one side"
    if link.peer <= 0:
        return "the peer is in another PID namespace"
    if process_vm_readv(link.peer, &local, 1, &remote, 1, 0) < 0:
        return ("the kernel refused it; it needs the right to trace the peer (see "
                "kernel.yama.ptrace_scope, or a container's seccomp profile)")
    if memcmp(token, link.token, sizeof(token)) != 0:
        return "the socket's process is not the peer"
    return NULL


cdef int region_attach(void* handle, const void* given, size_t key_length, uint64_t length,
                       uint32_t access, skiff_reach* reach) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef Key key
    if key_length != sizeof(key):
        return engine().fail(EPROTO, "the peer sent a malformed key")
    memcpy(&key, given, sizeof(key))
    if length == 0:
        snprintf(reach.reason, sizeof(reach.reason), "the window is empty")
        return 0
    cdef int error = key.file_error if key.file < 0 else map_file(link, &key, length, access, reach)
    if reach.mapped != NULL:
        return 0
    say_why_not_mapped(error, reach.reason, sizeof(reach.reason))
    cdef const char* obstacle = why_not_cross_memory(link, &key)
    cdef size_t used = strlen(reach.reason)
    if obstacle == NULL:
        reach.native = key.address
    else:
        snprintf(reach.reason + used, sizeof(reach.reason) - used, "; cross-memory: %s", obstacle)
    return 0


cdef void region_detach(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    if mapped != NULL:
        mapping_drop(<Link*>link, mapped)


cdef iovec* rebase(iovec* pieces, int count, uint64_t address) noexcept nogil:
    cdef int at
    for at in range(count):
        pieces[at].iov_base = <char*>pieces[at].iov_base + address
    return pieces


cdef ssize_t outcome(ssize_t moved) noexcept nogil:
    if moved >= 0:
        return moved
    return engine().fail(errno if errno == ESRCH or errno == EFAULT else EPERM,
                         "cross-memory: the kernel refused it (%s)", strerror(errno))


cdef ssize_t region_put(void* link, uint64_t native, const iovec* local, int local_count,
                        iovec* remote, int remote_count) noexcept nogil:
    return outcome(process_vm_writev((<Link*>link).peer, local, local_count,
                                     rebase(remote, remote_count, native), remote_count, 0))


cdef ssize_t region_get(void* link, uint64_t native, const iovec* local, int local_count,
                        iovec* remote, int remote_count) noexcept nogil:
    return outcome(process_vm_readv((<Link*>link).peer, local, local_count,
                                    rebase(remote, remote_count, native), remote_count, 0))
