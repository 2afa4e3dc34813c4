"""Registers memory with the device, and rations the registrations that outlast a transfer."""
from libc.errno cimport EINTR, errno
from libc.stdlib cimport free, malloc
from posix.resource cimport RLIM_INFINITY, getrlimit, rlimit

from pyx.includes.atomic cimport atomic_add
from transports.rdma.verbs cimport *


cdef extern from "<sys/resource.h>" nogil:
    enum:
        RLIMIT_MEMLOCK

cdef extern from "<sys/syscall.h>" nogil:
    enum:
        SYS_capget

cdef extern from "<unistd.h>" nogil:
    long syscall(long number, ...)

cdef extern from "<linux/capability.h>" nogil:
    enum:
        _LINUX_CAPABILITY_VERSION_3, CAP_IPC_LOCK
    struct CapabilityHeader "__user_cap_header_struct":
        unsigned version
        int pid
    struct Capabilities "__user_cap_data_struct":
        unsigned effective

cdef enum:
    OPTIONAL_SHARE = 4  # of the limit on locked memory; the rest is for windows and connections

cdef uint64_t optional_bytes  # atomic


cdef ibv_mr* register_mr(Link* link, void* memory, uint64_t length,
                         unsigned mr_access) noexcept nogil:
    cdef ibv_mr* mr = ibv_reg_mr(link.pd, memory, length, mr_access)
    while mr == NULL and errno == EINTR:
        mr = ibv_reg_mr(link.pd, memory, length, mr_access)
    link.counters.registrations += mr != NULL
    return mr


cdef bint may_exceed_limit() noexcept nogil:
    cdef CapabilityHeader header = CapabilityHeader(_LINUX_CAPABILITY_VERSION_3, 0)
    cdef Capabilities sets[2]
    return syscall(SYS_capget, &header, sets) == 0 and sets[0].effective >> CAP_IPC_LOCK & 1


cdef void optional_memory_remove(uint64_t length) noexcept nogil:
    atomic_add(&optional_bytes, -length)


cdef bint optional_memory_add(uint64_t length) noexcept nogil:
    cdef rlimit limit
    cdef uint64_t total = atomic_add(&optional_bytes, length)
    getrlimit(RLIMIT_MEMLOCK, &limit)
    if (limit.rlim_cur == RLIM_INFINITY or total <= limit.rlim_cur // OPTIONAL_SHARE
            or may_exceed_limit()):
        return True
    optional_memory_remove(length)
    return False


cdef void* buffer_register(void* link, void* memory, uint64_t length) noexcept nogil:
    cdef KeptBuffer* kept = <KeptBuffer*>malloc(sizeof(KeptBuffer))
    if kept == NULL or not optional_memory_add(length):
        free(kept)
        return NULL
    kept.mr = register_mr(<Link*>link, memory, length, IBV_ACCESS_LOCAL_WRITE)
    kept.is_writable = kept.mr != NULL
    if kept.mr == NULL:
        kept.mr = register_mr(<Link*>link, memory, length, 0)
    if kept.mr != NULL:
        return kept
    optional_memory_remove(length)
    free(kept)
    return NULL


cdef void buffer_deregister(void* kept) noexcept nogil:
    optional_memory_remove((<KeptBuffer*>kept).mr.length)
    ibv_dereg_mr((<KeptBuffer*>kept).mr)
    free(kept)
