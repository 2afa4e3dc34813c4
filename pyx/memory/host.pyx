"""Host memory that peers can map: one memfd for each allocation, looked up by address."""
from libc.errno cimport EFBIG, EINVAL, EMFILE, ENOMEM, errno
from libc.stdlib cimport free, malloc
from posix.fcntl cimport fcntl
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.resource cimport RLIMIT_FSIZE, getrlimit, rlimit
from posix.unistd cimport close, ftruncate

from pyx.base.cgroup cimport host_memory_size
from pyx.base.errors cimport fail, fail_memory, fail_system
from pyx.base.fork cimport fork_guard
from pyx.includes.linux cimport (
    F_ADD_SEALS, F_SEAL_GROW, F_SEAL_SEAL, F_SEAL_SHRINK, MFD_ALLOW_SEALING, MFD_CLOEXEC,
    getpagesize, memfd_create, pthread_atfork, pthread_mutex_lock, pthread_mutex_t,
    pthread_mutex_unlock,
)
from pyx.includes.startup cimport at_load
from pyx.includes.tree cimport tdelete, tfind, tsearch
from pyx.memory.cuda.pinning cimport cuda_unpin
from pyx.memory.cuda.work_context cimport cuda_defer
from pyx.memory.registration_cache cimport cached_range_add, cached_range_remove

cdef pthread_mutex_t adding  # held to add an allocation; taken before the engine's locks
cdef pthread_mutex_t mutex
cdef void* tree  # the allocations that have not been freed
cdef Allocation* first  # this list and `live` include freed ones that a window still holds
cdef int64_t live


cdef void lock() noexcept nogil:
    pthread_mutex_lock(&mutex)


cdef void unlock() noexcept nogil:
    pthread_mutex_unlock(&mutex)


cdef at_load guard_forks() noexcept nogil:
    # Our mutex is taken under the engine's locks, so a fork must take it last. Handlers run in
    # reverse order of registration, and nothing registers before the library has loaded.
    pthread_atfork(lock, unlock, unlock)


cdef int compare(const void* left, const void* right) noexcept nogil:
    """Ranges that overlap are equal."""
    cdef const Allocation* one = <const Allocation*>left
    cdef const Allocation* other = <const Allocation*>right
    if <size_t>one.memory < <size_t>other.memory:
        return -1 if <size_t>other.memory - <size_t>one.memory >= one.length else 0
    return 1 if <size_t>one.memory - <size_t>other.memory >= other.length else 0


cdef Allocation* find(const void* address) noexcept nogil:
    cdef Allocation probe = Allocation(<char*>address, 1, -1, 0, NULL, False, NULL, NULL, NULL)
    cdef Allocation** node = <Allocation**>tfind(&probe, &tree, compare)
    return node[0] if node != NULL else NULL


cdef int open_file(size_t length) noexcept nogil:
    cdef rlimit limit
    if getrlimit(RLIMIT_FSIZE, &limit) == 0 and length > limit.rlim_cur:  # else SIGXFSZ
        return fail(EFBIG, "cannot allocate %zu bytes: shared memory counts as a file; raise the "
                    "file size limit (ulimit -f)", length)
    cdef int file = memfd_create("skiff", MFD_CLOEXEC | MFD_ALLOW_SEALING)
    if file < 0 and errno == EMFILE:
        return fail(EMFILE, "out of file descriptors: each allocation holds one, so make fewer and "
                    "larger ones")
    if file < 0:
        return fail_system("cannot create shared memory")
    # Sealed, so that no peer can shrink it under another's mapping, or seal it against writes.
    if (ftruncate(file, length) == 0
            and fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0):
        return file
    cdef int result = fail_system("cannot allocate %zu bytes of shared memory", length)
    close(file)
    return result


cdef int map_pages(Allocation* allocation, size_t length) noexcept nogil:
    cdef size_t page = getpagesize()
    length = (max(length, <size_t>1) + page - 1) // page * page
    cdef int file = open_file(length)
    if file < 0:
        return file
    cdef void* memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
    if memory != MAP_FAILED:
        allocation[0] = Allocation(<char*>memory, length, file, 1, NULL, False, NULL, NULL, NULL)
        return 0
    cdef int result = fail_system("cannot map %zu bytes of shared memory", length)
    close(file)
    return result


cdef bint enlist(Allocation* allocation) noexcept nogil:
    global first, live
    fork_guard()
    pthread_mutex_lock(&adding)
    lock()
    live += 1
    allocation.next, allocation.place = first, &first
    if first != NULL:
        first.place = &allocation.next
    first = allocation
    cdef bint listed = tsearch(allocation, &tree, compare) != NULL
    unlock()
    pthread_mutex_unlock(&adding)
    return listed


cdef public int skiff_alloc(size_t length, void** memory) noexcept nogil:
    if memory == NULL:
        return fail(EINVAL, "skiff_alloc needs somewhere to store the address")
    memory[0] = NULL
    # A memfd takes any size, and the process would be killed later, on touching the pages.
    cdef uint64_t total = host_memory_size(True)
    if 0 < total < length:
        return fail(ENOMEM, "cannot allocate %zu bytes: this machine has %zu, swap included",
                    length, <size_t>total)
    cdef Allocation* allocation = <Allocation*>malloc(sizeof(Allocation))
    if allocation == NULL:
        return fail_memory()
    cdef int result = map_pages(allocation, length)
    if result < 0:
        free(allocation)
        return result
    if not enlist(allocation):
        allocation_drop(allocation)
        return fail_memory()
    allocation.cached = cached_range_add(allocation.memory, allocation.length)
    memory[0] = allocation.memory
    return 0


cdef public int skiff_free(void* memory) noexcept nogil:
    if memory == NULL:
        return 0
    lock()
    cdef Allocation* allocation = find(memory)
    cdef bint known = allocation != NULL and allocation.memory == memory
    if known:
        tdelete(allocation, &tree, compare)
    unlock()
    if not known:
        return fail(EINVAL, "%p did not come from skiff_alloc, or was already freed", memory)
    cached_range_remove(allocation.cached)
    allocation_drop(allocation)
    return 0


cdef Allocation* allocation_hold(const void* memory, uint64_t length) noexcept nogil:
    lock()
    cdef Allocation* allocation = find(memory)
    if (allocation != NULL and allocation.file >= 0
            and length <= allocation.length - (<size_t>memory - <size_t>allocation.memory)):
        allocation.holders += 1
    else:
        allocation = NULL
    unlock()
    return allocation


cdef void unmap(void* context, int unused) noexcept nogil:
    cdef Allocation* allocation = <Allocation*>context
    if allocation.pinned_by != NULL:
        cuda_unpin(allocation)
    munmap(allocation.memory, allocation.length)
    if allocation.file >= 0:
        close(allocation.file)
    free(allocation)


cdef void allocation_drop(Allocation* allocation) noexcept nogil:
    global live
    lock()
    allocation.holders -= 1
    cdef bint last = allocation.holders == 0
    if last:
        live -= 1
        allocation.place[0] = allocation.next
        if allocation.next != NULL:
            allocation.next.place = allocation.place
    unlock()
    if last and allocation.pinned_by != NULL:
        cuda_defer(allocation.pinned_by, unmap, allocation, 0)
    elif last:
        unmap(allocation, 0)


cdef Allocation* allocations_hold() noexcept nogil:
    pthread_mutex_lock(&adding)
    lock()
    cdef Allocation* allocation = first
    while allocation != NULL:
        allocation.holders += 1
        allocation = allocation.next
    unlock()
    return first


cdef void allocations_drop() noexcept nogil:
    cdef Allocation* allocation = first
    while allocation != NULL:
        held, allocation = allocation, allocation.next
        allocation_drop(held)
    pthread_mutex_unlock(&adding)


cdef int64_t allocation_count() noexcept nogil:
    lock()
    cdef int64_t count = live
    unlock()
    return count
