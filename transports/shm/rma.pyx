"""RMA on the peer's windows, by mapping their file or else by cross-memory attach.

A process that receives a file can write all of it for as long as it exists, since a read-only
descriptor can be reopened through /proc. So another user gets only a file that was made for one
writable window and is freed with it.
"""
from libc.errno cimport (
    EAGAIN, EBADFD, EFAULT, EMFILE, ENOBUFS, ENOMEM, ENXIO, EPERM, ESRCH, ETOOMANYREFS,
    errno,
)
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, strerror, strlen

from pyx.includes.api cimport SKIFF_WRITABLE
from pyx.includes.atomic cimport atomic_get
from pyx.includes.limits cimport append_descriptor_remedy, append_mapping_remedy
from pyx.includes.linux cimport process_vm_readv, process_vm_writev
from pyx.includes.passing cimport send_descriptors
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH
from pyx.includes.users cimport REGION_IS_REMOTE_ALLOC, peer_is_our_user
from transports.common.host cimport engine, fail_malformed
from transports.shm.descriptors cimport file_is_short, file_may_shrink, receive_descriptors
from transports.shm.link cimport Link
from transports.shm.mappings cimport mapping_acquire, mapping_release

cdef struct PackedRkey:
    uint64_t address  # 0 if the owner forbids cross-memory attach
    uint64_t file_offset
    int file  # the owner's descriptor, if a copy travels on the Unix socket ahead of the key
    uint32_t file_error


cdef int region_register(void* handle, const skiff_region* region, void* out) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef bint same_user = peer_is_our_user(link.socket)
    if not same_user and not region.access & REGION_IS_REMOTE_ALLOC:
        return engine().fail(EPERM, "the peer belongs to another user, and so may map only host "
                             "memory that was allocated for peers; direct access to other "
                             "memory could not be limited to the window or revoked")
    cdef PackedRkey key = PackedRkey(0, region.file_offset, -1, 0)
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


cdef int map_file(Link* link, const PackedRkey* key, uint64_t length, uint32_t access,
                  skiff_reach* unpacked) noexcept nogil:
    """Returns 0 or a positive errno value."""
    cdef char nothing
    cdef int file
    if receive_descriptors(link.socket, &nothing, 1, &file, 1) < 0:
        return errno
    if file < 0:
        return EMFILE
    cdef int error = (EBADFD if not peer_is_our_user(link.socket) and file_may_shrink(file)
                      else ENXIO if file_is_short(file, key.file_offset, length)
                      else mapping_acquire(link, file, key.file, key.file_offset, length,
                                           access & SKIFF_WRITABLE != 0, &unpacked.mapped))
    engine().drop(file)
    return error


cdef void explain_not_mapped(int error, char* text, size_t capacity) noexcept nogil:
    cdef const char* cause = NULL
    if error == 0:
        cause = "its memory did not come from skiff.zeros or skiff_alloc"
    elif error == ENXIO:
        cause = "it extends beyond the end of its file"
    elif error == EBADFD:
        cause = "its owner is another user, who could shrink the file while it is mapped"
    elif error == ENOBUFS:
        cause = "windows already use half of the mappings that this process may have"
    if cause != NULL:
        snprintf(text, capacity, "the window is not mapped, because %s", cause)
    else:
        snprintf(text, capacity, "the window could not be mapped: %s", strerror(error))
    if error == EMFILE or error == ETOOMANYREFS:
        append_descriptor_remedy(text, capacity)
    elif error == ENOBUFS or error == ENOMEM:
        append_mapping_remedy(text, capacity)


cdef const char* why_not_cross_memory(Link* link, const PackedRkey* key) noexcept nogil:
    cdef unsigned char token[SKIFF_TOKEN_LENGTH]
    cdef iovec local = iovec(&token[0], sizeof(token))
    cdef iovec remote = iovec(<void*>link.theirs.token_address, sizeof(token))
    if not peer_is_our_user(link.socket):  # its process could become a privileged one, by exec
        return "the peer is another user"
    if not link.cross_memory or key.address == 0:
        return "the shm_cross_memory setting is off on at least one side"
    if link.peer <= 0:
        return "the peer is in another PID namespace"
    if process_vm_readv(link.peer, &local, 1, &remote, 1, 0) < 0:
        return ("the kernel refused it; it needs the right to trace the peer (see "
                "kernel.yama.ptrace_scope, or a container's seccomp profile)")
    if memcmp(token, link.token, sizeof(token)) != 0:
        return "the process that opened the socket is not the peer"
    return NULL


cdef int rkey_unpack(void* handle, const void* given, size_t key_length, uint64_t length,
                     uint32_t access, skiff_reach* unpacked) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef PackedRkey key
    if key_length != sizeof(key):
        return fail_malformed("the peer's remote key")
    memcpy(&key, given, sizeof(key))
    if length == 0:
        snprintf(unpacked.reason, sizeof(unpacked.reason), "the window is empty")
        return 0
    cdef int error = key.file_error if key.file < 0 else map_file(link, &key, length, access,
                                                                  unpacked)
    if unpacked.mapped != NULL:
        return 0
    explain_not_mapped(error, unpacked.reason, sizeof(unpacked.reason))
    cdef const char* reason = why_not_cross_memory(link, &key)
    cdef size_t used = strlen(unpacked.reason)
    if reason == NULL:
        unpacked.native = key.address
    else:
        snprintf(unpacked.reason + used, sizeof(unpacked.reason) - used,
                 "; cross-memory attach is not used, because %s", reason)
    return 0


cdef void rkey_release(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    if mapped != NULL:
        mapping_release(<Link*>link, mapped)


cdef iovec* rebase(iovec* pieces, int count, uint64_t address) noexcept nogil:
    cdef int at
    for at in range(count):
        pieces[at].iov_base = <char*>pieces[at].iov_base + address
    return pieces


cdef ssize_t check_result(ssize_t moved) noexcept nogil:
    if moved >= 0:
        return moved
    return engine().fail(errno if errno == ESRCH or errno == EFAULT else EPERM,
                         "the kernel refused cross-memory attach (%s)", strerror(errno))


cdef ssize_t rma_put(void* link, uint64_t native, const iovec* local, int local_count,
                     iovec* remote, int remote_count) noexcept nogil:
    return check_result(process_vm_writev((<Link*>link).peer, local, local_count,
                                          rebase(remote, remote_count, native), remote_count, 0))


cdef ssize_t rma_get(void* link, uint64_t native, const iovec* local, int local_count,
                     iovec* remote, int remote_count) noexcept nogil:
    return check_result(process_vm_readv((<Link*>link).peer, local, local_count,
                                         rebase(remote, remote_count, native), remote_count, 0))
