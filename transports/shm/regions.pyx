"""Reaches the peer's windows: by mapping their file, or else by cross-memory attach."""
from libc.errno cimport EAGAIN, EFAULT, EMFILE, ENXIO, EPERM, EPROTO, ESRCH, errno
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, strerror, strlen
from posix.mman cimport (
    MADV_DONTFORK, MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)

from pyx.api cimport SKIFF_WRITABLE
from pyx.atomic cimport atomic_get
from pyx.linux cimport getpagesize, process_vm_readv, process_vm_writev
from pyx.passing cimport send_descriptors
from transports.common.host cimport engine
from transports.contract cimport SKIFF_TOKEN_LENGTH
from transports.shm.link cimport Link
from transports.shm.passing cimport file_is_short, receive_descriptors

cdef struct Key:
    uint64_t address  # 0 if the owner forbids cross-memory attach
    uint64_t file_offset
    uint32_t has_file  # it travels on the Unix socket, ahead of the key
    uint32_t file_error


cdef int region_expose(void* handle, const skiff_region* region, void* out) noexcept nogil:
    cdef Link* link = <Link*>handle
    cdef Key key = Key(<uint64_t>region.memory if link.cross_memory else 0, region.file_offset,
                       False, 0)
    if region.file >= 0 and region.length > 0:
        link.seen_consumed = atomic_get(&link.theirs.consumed)
        key.has_file = send_descriptors(link.socket, "", 1, &region.file, 1) > 0
        key.file_error = 0 if key.has_file else errno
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
    if file_is_short(file, key.file_offset, length):
        engine().drop(file)
        return ENXIO
    cdef size_t lead = key.file_offset % getpagesize()
    cdef void* pages = mmap(NULL, lead + length,
                            PROT_READ | (PROT_WRITE if access & SKIFF_WRITABLE else 0), MAP_SHARED,
                            file, key.file_offset - lead)
    cdef int error = errno if pages == MAP_FAILED else 0
    engine().drop(file)
    if not error:
        madvise(pages, lead + length, MADV_DONTFORK)
        reach.mapped = <char*>pages + lead
    return error


cdef const char* why_not_mapped(int error) noexcept nogil:
    if error == 0:
        return "the memory is not Skiff's (allocate it with skiff.zeros or skiff_alloc)"
    if error == ENXIO:
        return "the window goes beyond the end of its file"
    return strerror(error)


cdef const char* why_not_cross_memory(Link* link, const Key* key) noexcept nogil:
    cdef unsigned char token[SKIFF_TOKEN_LENGTH]
    cdef iovec local = iovec(&token[0], sizeof(token))
    cdef iovec remote = iovec(<void*>link.theirs.token_address, sizeof(token))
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
    cdef int error = map_file(link, &key, length, access, reach) if key.has_file else key.file_error
    if reach.mapped != NULL:
        return 0
    snprintf(reach.reason, sizeof(reach.reason), "mapped: %s", why_not_mapped(error))
    cdef const char* obstacle = why_not_cross_memory(link, &key)
    cdef size_t used = strlen(reach.reason)
    if obstacle == NULL:
        reach.native = key.address
    else:
        snprintf(reach.reason + used, sizeof(reach.reason) - used, "; cross-memory: %s", obstacle)
    return 0


cdef void region_detach(void* link, void* mapped, uint64_t native, uint64_t length) noexcept nogil:
    cdef size_t lead = <size_t>mapped % getpagesize()
    if mapped != NULL:
        munmap(<char*>mapped - lead, lead + length)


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
