"""Replaces the pages under a range of addresses while the program is using it."""
from libc.errno cimport EFAULT, ENOMEM, errno
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset
from posix.fcntl cimport O_CLOEXEC
from posix.mman cimport PROT_READ, PROT_WRITE, madvise, mprotect, munmap
from posix.signal cimport sigfillset, sigset_t
from posix.unistd cimport close

from forwarder.scif.common.mappings cimport move_mapping
from forwarder.scif.memory.store_watch cimport (
    StoreWatch, watch_begin, watch_close, watch_end, watch_open,
)
from pyx.includes.linux cimport (
    MADV_POPULATE_READ, MADV_POPULATE_WRITE, SYS_userfaultfd, ioctl, pthread_self, syscall,
)


cdef extern from "<ucontext.h>" nogil:
    ctypedef struct stack_t:
        void* ss_sp
        size_t ss_size
    ctypedef struct ucontext_t:
        ucontext_t* uc_link
        stack_t uc_stack
        sigset_t uc_sigmask
    int getcontext(ucontext_t* context)
    void makecontext(ucontext_t* context, void (*run)() noexcept nogil, int argument_count)
    int swapcontext(ucontext_t* save, const ucontext_t* resume)

cdef extern from "<linux/userfaultfd.h>" nogil:
    enum:
        UFFD_USER_MODE_ONLY
    const uint64_t UFFD_API, UFFDIO_REGISTER_MODE_WP, UFFDIO_WRITEPROTECT_MODE_WP
    const unsigned long UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT
    struct uffdio_api:
        uint64_t api, features
    struct uffdio_range:
        uint64_t start, len
    struct uffdio_register:
        uffdio_range range
        uint64_t mode
    struct uffdio_writeprotect:
        uffdio_range range
        uint64_t mode

cdef enum:
    STEP = 32 << 20                  # bounds the memory that exists twice
    PROTECTS_SHARED_PAGES = 1 << 12  # UFFD_FEATURE_WP_HUGETLBFS_SHMEM, of Linux 5.19

cdef struct Job:
    char* address
    char* fresh
    char* baseline
    size_t length
    int protection
    bint is_shared
    Fill fill
    size_t done
    int result
    StoreWatch watch  # open if it has a snapshot
    ucontext_t caller, context
    char stack[65536]

# The range may hold the caller's own frames, so the work is done on a stack of its own. The lock on
# the pages lets one job run at a time.
cdef Job job


cdef int open_userfaultfd() noexcept nogil:
    cdef int uffd = syscall(SYS_userfaultfd, O_CLOEXEC)
    return uffd if uffd >= 0 else syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)


cdef bint remap_keeps_stores() noexcept nogil:
    cdef uffdio_api handshake
    memset(&handshake, 0, sizeof(handshake))
    handshake.api = UFFD_API
    cdef int uffd = open_userfaultfd()
    cdef bint supported = (uffd >= 0 and ioctl(uffd, UFFDIO_API, &handshake) == 0
                           and handshake.features & PROTECTS_SHARED_PAGES)
    if uffd >= 0:
        close(uffd)
    return supported


cdef int block_writers(char* start, size_t length) noexcept nogil:
    """Where the kernel allows it, makes writers wait until the returned descriptor is closed."""
    cdef uffdio_api handshake
    cdef uffdio_register registration
    cdef uffdio_writeprotect protection
    if pthread_self() - <uintptr_t>start < length or <uintptr_t>&errno - <uintptr_t>start < length:
        return -1  # this thread would wait for itself
    cdef int uffd = open_userfaultfd()
    if uffd < 0:
        return -1
    memset(&handshake, 0, sizeof(handshake))
    memset(&registration, 0, sizeof(registration))
    handshake.api = UFFD_API
    registration.range = protection.range = uffdio_range(start=<uintptr_t>start, len=length)
    registration.mode = UFFDIO_REGISTER_MODE_WP
    protection.mode = UFFDIO_WRITEPROTECT_MODE_WP
    if (ioctl(uffd, UFFDIO_API, &handshake) == 0
            and ioctl(uffd, UFFDIO_REGISTER, &registration) == 0
            and ioctl(uffd, UFFDIO_WRITEPROTECT, &protection) == 0):
        return uffd
    close(uffd)
    return -1


cdef int commit_step(size_t length) noexcept nogil:
    if not move_mapping(job.fresh + job.done, length, job.protection, job.address + job.done):
        return -ENOMEM if errno == ENOMEM else -EFAULT
    job.done += length
    return 0


cdef int remap_watched(size_t end) noexcept nogil:
    cdef ssize_t length
    cdef int result = watch_open(&job.watch) if job.watch.snapshot == NULL else 0
    while result == 0 and job.done < end:
        length = watch_begin(&job.watch, job.address + job.done, end - job.done, job.is_shared)
        if length < 0:
            return length
        memcpy(job.fresh + job.done, job.watch.snapshot, length)
        result = commit_step(length)
        watch_end(&job.watch, result == 0)
    return result


cdef int remap_step(size_t at, size_t length) noexcept nogil:
    # Only pages that are present can be write-protected. This also finds pages past a file's end.
    if madvise(job.address + at, length, MADV_POPULATE_READ) < 0 and errno == EFAULT:
        return -EFAULT
    madvise(job.fresh + at, length, MADV_POPULATE_WRITE)
    cdef int uffd = block_writers(job.address + at, length)
    if uffd < 0 and job.fill == NULL and job.protection & PROT_WRITE:
        return remap_watched(at + length)
    if job.fill != NULL:
        job.fill(job.fresh + at, job.address + at, job.baseline + at, length)
    else:
        memcpy(job.fresh + at, job.address + at, length)
    cdef int result = commit_step(length)
    if uffd >= 0:
        close(uffd)
    return result


cdef void run_job() noexcept nogil:
    job.done, job.result, job.watch.snapshot = 0, 0, NULL
    while job.result == 0 and job.done < job.length:
        job.result = remap_step(job.done, min(<size_t>STEP, job.length - job.done))
    if job.result < 0:
        munmap(job.fresh + job.done, job.length - job.done)
    if job.watch.snapshot != NULL:
        job.result = watch_close(&job.watch) or job.result


cdef int remap_pages(char* address, size_t length, int protection, bint is_shared, char* fresh,
                     Fill fill, char* baseline) noexcept nogil:
    if not protection & PROT_READ:
        mprotect(address, length, protection | PROT_READ)
    job.address, job.length, job.protection, job.is_shared = address, length, protection, is_shared
    job.fresh, job.fill, job.baseline = fresh, fill, baseline
    getcontext(&job.context)
    sigfillset(&job.context.uc_sigmask)
    job.context.uc_link = &job.caller
    job.context.uc_stack.ss_sp = job.stack
    job.context.uc_stack.ss_size = sizeof(job.stack)
    makecontext(&job.context, run_job, 0)
    swapcontext(&job.caller, &job.context)
    return job.result
